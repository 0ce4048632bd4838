"""Albumentations pipelines as native steps, with the library's own transforms between them where there is no such step."""
