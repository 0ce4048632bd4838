"""Kernels for PIL images."""
