"""Launches that are saved to be run again."""
