"""Another version of pixelpipe, from the tree that `--release` names, on the same code as this one."""

import importlib
import sys
from importlib.machinery import PathFinder


def settings(case):
    return [{"workers": case.cores}]


def batches(case, workers):
    """It must run in a process that has not imported pixelpipe."""
    sys.path.insert(0, str(case.release))
    sys.meta_path.insert(0, PathFinder)  # ahead of the finder of an editable install
    found = importlib.import_module("pixelpipe").__file__
    if not found.startswith(str(case.release)):
        raise RuntimeError(f"pixelpipe was imported from {found}, and not from {case.release}")
    return importlib.import_module("benchmarks.contenders.ours").batches(case, workers)
