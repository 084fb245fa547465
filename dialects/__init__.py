"""The IR: its ops, types, layouts and text."""
