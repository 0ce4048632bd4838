"""Albumentations pipelines as native steps, with the library's own code between them for all other transforms."""
