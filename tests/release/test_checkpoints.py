"""Checkpoints that 0.1.0 took go on with the batches that it gave. No value in them may be changed."""

import json

import pytest

from tests.release import pipes
from tests.release.store import serve
from tests.storage.server import Server

TAKEN = json.loads((pipes.STORED / "checkpoints.json").read_text())


@pytest.fixture(scope="module")
def makers(tmp_path_factory):
    with Server() as server:
        yield pipes.pipes(pipes.write_data(tmp_path_factory.mktemp("released")), serve(server))


@pytest.mark.parametrize("case", TAKEN)
def test_a_checkpoint_goes_on_with_the_same_batches(makers, case):
    name, _, shuffle = case.partition(", shuffle=")
    loader = pipes.loader(makers[name], shuffle == "True")
    loader.load_state_dict(TAKEN[case]["state"])
    assert pipes.following(loader) == TAKEN[case]["next"]
