"""Accelerate's data-parallel ranks, from its shared state. Checked on Accelerate 1.0.0 and 1.16.0."""

from __future__ import annotations

import sys


def ranks_per_replica() -> int:
    """How many consecutive ranks hold the parts of one model, and so must get the same batches."""
    state = getattr(sys.modules.get("accelerate.state"), "AcceleratorState", None)
    config = None if state is None else state._shared_state.get("parallelism_config")
    return 1 if config is None else int(config.tp_size * config.cp_size)
