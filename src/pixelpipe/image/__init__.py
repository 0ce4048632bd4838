"""Decoding, and the Python face of the native core."""

from pixelpipe.image import _core

# A wrong PIXELPIPE_CPU is raised here. Later, it could be taken for a fault of the sample that met it first.
_core.cpu_level()
