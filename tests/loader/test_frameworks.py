"""Whose ranks count, and what a Loader refuses where ranks could lose samples or wait for each other."""

import json
from types import SimpleNamespace

import pytest
import torch.distributed as dist
from accelerate.state import AcceleratorState

from pixelpipe.loader import topology
from tests.launch import torchrun


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    work = tmp_path_factory.mktemp("frameworks")
    torchrun(2, "tests/loader/frameworks_job.py", work)
    ranks = [json.loads((work / f"{rank}.json").read_text()) for rank in range(2)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


@pytest.mark.slow
def test_an_iterable_is_shared_out_only_if_all_ranks_get_the_same_from_it(found):
    assert found["alike"] == found["told so"] == [list(range(0, 20, 2)), list(range(1, 20, 2))]
    assert "rank=0, world_size=1" in str(found["shards itself"])


def test_a_batch_with_no_good_sample_neither_doubles_one_nor_leaves_a_rank_waiting(found):
    assert 'on_error="replace"' in found["empty batch"][1]
    assert found["empty batch of a stream"] == [[0, 4, 6], [1, 3, 7]]


@pytest.mark.parametrize("name", ["one device", "tensor parallel"])
def test_under_lightning_only_data_parallel_ranks_share_the_data(found, name):
    assert found[name] == [list(range(8))] * 2


@pytest.mark.parametrize("name", ["accelerate", "fabric"])
def test_a_framework_that_wraps_dataloaders_is_refused(found, name):
    assert all("pp.DataLoader" in error for error in found[name])


def test_under_accelerate_the_parts_of_one_model_are_one_rank(monkeypatch):
    monkeypatch.setitem(AcceleratorState._shared_state, "parallelism_config", SimpleNamespace(tp_size=2, cp_size=2))
    monkeypatch.setattr(topology, "join_discovery", lambda: None)
    for name, value in {"is_initialized": True, "get_rank": 6, "get_world_size": 12}.items():
        monkeypatch.setattr(dist, name, lambda value=value: value)
    assert topology.find_ranks(None, None) == topology.Ranks(1, 3)
