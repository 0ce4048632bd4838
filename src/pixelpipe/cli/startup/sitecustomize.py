"""Python runs this as it starts, in a process that `pixelpipe run` started, and in the processes that those start.

It imports nothing of note, since a script may set variables such as OMP_NUM_THREADS before it imports torch. It waits
for torch's DataLoader to be imported, and imports pixelpipe when the first one starts an epoch.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_DATALOADER = "torch.utils.data.dataloader"


class _Watcher:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _DATALOADER or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _DATALOADER:
                    _patch_at_first_use(module._BaseDataLoaderIter)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _patch_at_first_use(iterator_class: Any) -> None:
    start = iterator_class.__init__

    def start_deferring(self: Any, loader: Any) -> None:
        start(self, loader)
        if importlib.util.find_spec("pixelpipe"):  # the script may have started another Python, which lacks it
            from pixelpipe.deferred.dataloader import mark

            mark(self, loader)

    iterator_class.__init__ = start_deferring


def _run_hidden_module() -> None:
    """Runs the sitecustomize that Python would have found without this one."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if _DATALOADER in sys.modules:
        _patch_at_first_use(sys.modules[_DATALOADER]._BaseDataLoaderIter)
    else:
        sys.meta_path.insert(0, _Watcher())
    _run_hidden_module()
