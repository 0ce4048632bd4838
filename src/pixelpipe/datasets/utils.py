"""What it takes to write a dataset of one's own."""

from pixelpipe.datasets.dataset import Dataset
from pixelpipe.datasets.options import DatasetConfig, DatasetInfo
from pixelpipe.datasets.resources import GDriveResource, HttpResource, LocalResource, ManualResource, OnlineResource

__all__ = [
    "Dataset",
    "DatasetConfig",
    "DatasetInfo",
    "GDriveResource",
    "HttpResource",
    "LocalResource",
    "ManualResource",
    "OnlineResource",
]
