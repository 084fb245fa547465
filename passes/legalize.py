"""Brings IR from a file down to what the front end would have made."""
