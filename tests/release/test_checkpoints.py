"""Checkpoints that a release took go on with the batches that it gave. No value in them may be changed."""

import json

import pytest

from tests.release import pipes
from tests.release.store import serve
from tests.storage.server import Server

TAKEN = {release: json.loads((pipes.stored(release) / "checkpoints.json").read_text()) for release in pipes.RELEASES}


@pytest.fixture(scope="module")
def makers(tmp_path_factory):
    root = pipes.write_data(tmp_path_factory.mktemp("released"))
    with Server() as server:
        yield {release: pipes.pipes(release, root, serve(server, release)) for release in pipes.RELEASES}


@pytest.mark.parametrize(("release", "case"), [(release, case) for release in TAKEN for case in TAKEN[release]])
def test_a_checkpoint_goes_on_with_the_same_batches(makers, release, case):
    name, _, shuffle = case.partition(", shuffle=")
    loader = pipes.loader(makers[release][name], shuffle == "True")
    loader.load_state_dict(TAKEN[release][case]["state"])
    assert pipes.following(loader) == TAKEN[release][case]["next"]
