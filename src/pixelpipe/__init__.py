"""Images into PyTorch models: fast, exact and repeatable."""

from pixelpipe.image.errors import DecodeError
from pixelpipe.loader import Loader
from pixelpipe.pipes.collate import collate_detection
from pixelpipe.pipes.folder import folder
from pixelpipe.pipes.pipe import Pipe

__version__ = "0.1.0"

__all__ = ["DecodeError", "Loader", "Pipe", "collate_detection", "folder"]
