"""Sizes beyond which input is refused."""

MAX_TILE_ELEMENTS = 1 << 20
