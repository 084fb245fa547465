"""Facts about tile-level IR that several passes share."""
