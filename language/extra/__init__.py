"""Functions beyond the core language."""
