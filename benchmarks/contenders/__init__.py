"""The loaders that are compared, a module each. A module has:

- `settings(case)`: the dicts of options worth trying. The fastest is the one that is reported.
- `batches(case, **setting)`: an endless iterator of tuples, each the batch's image tensors and then its targets.
"""

from __future__ import annotations

import importlib
import importlib.util

# name: (module here, the package that it needs)
CONTENDERS = {
    "pixelpipe": ("ours", "pixelpipe"),
    "release": ("release", "pixelpipe"),
    "torchvision-pil": ("torchvision_pil", "torchvision"),
    "torchvision-tensor": ("torchvision_tensor", "torchvision"),
    "albumentations": ("albumentations_opencv", "albumentations"),
    "dali": ("dali_cpu", "nvidia.dali"),
    "turboloader": ("turboloader_tar", "turboloader"),
    "pillow-draft": ("pillow_draft", "torchvision"),
}
OURS = ("pixelpipe", "release")  # the others are peers


def is_installed(name):
    try:
        return importlib.util.find_spec(CONTENDERS[name][1]) is not None
    except ModuleNotFoundError:  # not even the parent package
        return False


def load(name):
    return importlib.import_module(f"{__name__}.{CONTENDERS[name][0]}")


def version(name):
    return importlib.import_module(CONTENDERS[name][1]).__version__
