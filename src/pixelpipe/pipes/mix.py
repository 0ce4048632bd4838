"""`pp.mix`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pixelpipe.pipes.pipe import Pipe, combined
from pixelpipe.sources.mix import Mixed, MixedStreams


def mix(pipes: Iterable[object], weights: Sequence[float] | None = None) -> Pipe:
    """Takes samples from several pipes in turn, so that every batch holds each in proportion to its weight.

    No sample comes again until the rest of its pipe has been seen. An epoch ends when the first pipe has run out, or
    after the Loader's `steps_per_epoch`. The mixture is indexed if all the pipes are, and its next epoch then takes
    each of them on from where it stopped.

        train = pp.mix([photos.transform(light), drawings.transform(heavy)], [0.7, 0.3])

    Args:
        pipes: local or remote, indexed or filtered, each with its own stages. They need the same fields.
        weights: one number for each pipe; equal by default. A pipe whose weight is 0 is left out.
    """
    if isinstance(pipes, Pipe | Mapping):
        raise TypeError(f"mix takes a list of pipes, as in pp.mix([a, b], [0.7, 0.3]), not a {type(pipes).__name__}")
    parts = [Pipe(pipe) for pipe in pipes]
    values = np.ones(len(parts)) if weights is None else np.asarray(weights, np.float64)
    if values.shape != (len(parts),):
        raise ValueError(f"mix needs one weight for each of its {len(parts)} pipes, but got {weights!r}")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError(f"mix needs a pipe, and weights that are finite, not negative and not all 0: got {weights!r}")
    parts = [part for part, weight in zip(parts, values, strict=True) if weight]
    shares = (values[values > 0] / values.sum()).tolist()
    for part in parts:
        if not part:
            raise ValueError(f"{part!r} has no samples to mix in: leave it out")
    nodes = [part._node for part in parts]
    return combined((Mixed if all(node.indexed for node in nodes) else MixedStreams)(nodes, shares), parts)
