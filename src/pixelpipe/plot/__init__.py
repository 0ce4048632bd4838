"""Contact sheets."""

from pixelpipe.plot.sheet import show

__all__ = ["show"]
