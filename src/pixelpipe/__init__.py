"""Images into PyTorch models: fast, exact and repeatable."""

from pixelpipe import datasets, formats, transforms
from pixelpipe.chunks.collate import collate_detection
from pixelpipe.chunks.padding import collate_padded
from pixelpipe.deferred.dataloader import DataLoader, patch
from pixelpipe.deploy import Predictor, export, read
from pixelpipe.image.errors import DecodeError
from pixelpipe.loader import Loader
from pixelpipe.packing import write_shards
from pixelpipe.pipes.mix import mix
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.shards import urls, webdataset
from pixelpipe.plot import show
from pixelpipe.readers.coco import coco
from pixelpipe.readers.folder import folder
from pixelpipe.readers.parquet import parquet
from pixelpipe.readers.voc import voc
from pixelpipe.readers.yolo import yolo
from pixelpipe.storage.errors import FetchError
from pixelpipe.version import __version__ as __version__

__all__ = [
    "DataLoader",
    "DecodeError",
    "FetchError",
    "Loader",
    "Pipe",
    "Predictor",
    "coco",
    "collate_detection",
    "collate_padded",
    "datasets",
    "export",
    "folder",
    "formats",
    "mix",
    "parquet",
    "patch",
    "read",
    "show",
    "transforms",
    "urls",
    "voc",
    "webdataset",
    "write_shards",
    "yolo",
]
