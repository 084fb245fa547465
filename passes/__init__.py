"""Analyses and rewrites, in a folder per stage."""
