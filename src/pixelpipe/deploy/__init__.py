"""One saved file from an image's bytes to predictions."""

from pixelpipe.deploy.predictor import Predictor
from pixelpipe.deploy.saving import export

__all__ = ["Predictor", "export"]
