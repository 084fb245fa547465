"""Kernels saved as binaries in one file, which launch without their source and without xDSL."""
