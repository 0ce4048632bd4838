"""The Loader: workers, buffers, devices and checkpoints."""

from pixelpipe.loader.loader import Loader

__all__ = ["Loader"]
