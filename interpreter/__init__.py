"""The meaning of every tile-level op, in NumPy."""
