"""A Triton-compatible compiler for Intel XPUs."""
