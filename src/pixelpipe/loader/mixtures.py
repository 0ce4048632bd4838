"""Which of a Loader's arguments can follow a mixture from one epoch to the next."""

from __future__ import annotations

import numpy as np
from torch.utils import data

from pixelpipe.loader.options import OrderOptions
from pixelpipe.loader.samplers import KeyedSampler
from pixelpipe.sources.mix_checks import Cause, is_same_in_every_pass, refuse_first_epoch, require_every_epoch
from pixelpipe.sources.node import Node


def check_mixtures(options: OrderOptions) -> None:
    """An index of a mixture stands for another sample in each epoch, so nothing may depend on which one it is."""
    node = options.node
    require_every_epoch(node)
    if not node.advances:
        return
    if options.groups is not None and not is_same_in_every_pass(node, options.groups):
        _refuse("group_by= that differs within a mixed pipe", node)
    if options.bounds is not None and not is_same_in_every_pass(node, np.diff(options.bounds)):
        _refuse("weights= that differ within a mixed pipe", node)
    if options.sampler is not None and not _treats_all_alike(options.sampler, node):
        _refuse(f"the sampler {options.sampler.name}, which may choose particular samples,", node)


def shuffles(options: OrderOptions) -> bool:
    sampler = None if options.sampler is None else options.sampler.sampler
    if sampler is None:
        return options.shuffle
    return type(sampler) is not data.SequentialSampler and bool(getattr(sampler, "shuffle", True))


def _treats_all_alike(keyed: KeyedSampler, node: Node) -> bool:
    sampler = keyed.sampler
    if type(sampler) is data.WeightedRandomSampler:
        return len(sampler.weights) == len(node) and is_same_in_every_pass(node, sampler.weights.numpy(force=True))
    if type(sampler) in (data.RandomSampler, data.SequentialSampler):
        return len(sampler.data_source) == len(node)
    return keyed.distributed and len(sampler.dataset) == len(node)


def _refuse(what: str, node: Node) -> None:
    refuse_first_epoch(
        Cause(what, "join the pipes with + in place of pp.mix, and set their shares with weights="), node
    )
