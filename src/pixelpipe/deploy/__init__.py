"""Serving: from image files to tensors or predictions, with no pipe, and from one saved file."""

from pixelpipe.deploy.predictor import Predictor
from pixelpipe.deploy.reading import read
from pixelpipe.deploy.saving import export

__all__ = ["Predictor", "export", "read"]
