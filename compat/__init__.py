"""Lets programs and libraries that import `triton` use this package."""
