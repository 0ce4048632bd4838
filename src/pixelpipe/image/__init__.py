"""Decoding, and the Python face of the native core."""
