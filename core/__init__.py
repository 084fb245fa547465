"""Errors, number formats, target records and limits. Private."""
