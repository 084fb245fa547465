"""Estimates a launch's time from the traces of a few programs. No GPU has checked the model."""
