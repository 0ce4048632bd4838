"""Datasets by name.

>>> from pixelpipe import datasets
>>> sorted(datasets.load("shapes", split="test")[0])
['__key__', 'image', 'label']
"""

from pixelpipe.datasets import utils
from pixelpipe.datasets.registry import home, info, load, register
from pixelpipe.datasets.registry import names as list

__all__ = ["home", "info", "list", "load", "register", "utils"]
