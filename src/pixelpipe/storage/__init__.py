"""Bytes from anywhere: openers, downloads and the file cache."""
