"""The compat."""
