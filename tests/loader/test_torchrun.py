import json
import shutil
from itertools import pairwise

import pytest
import torch

from tests.launch import torchrun
from tests.loader import job
from tests.loader.test_remote import tar_of
from tests.samples import assert_same_batches
from tests.storage.server import Server


def recorded(folders, name):
    """The global batches that jobs wrote to these folders."""
    for folder in folders:
        for step in sorted({path.name[:2] for path in folder.iterdir()}):
            parts = [torch.load(path)[name] for path in sorted(folder.glob(f"{step}-*"))]
            keys = [key for part in parts for key in part["__key__"]]
            yield {"__key__": keys, "image": torch.cat([part["image"] for part in parts])}


@pytest.fixture
def work(photos, tmp_path):
    files, cuts = sorted(photos.glob("*/*")), [0, 3, 14, 20, 29, 31, 45, 53]
    with Server() as server:
        parts = [files[start:stop] for start, stop in pairwise(cuts)]
        sources = {
            "folder": str(photos),
            "archive": shutil.make_archive(tmp_path / "photos", "tar", photos),
            "shards": [
                server.put(f"{n}.tar", tar_of({f.name: f.read_bytes() for f in part})) for n, part in enumerate(parts)
            ],
            "counts": [len(part) for part in parts],
        }
        (tmp_path / "sources.json").write_text(json.dumps(sources))
        yield tmp_path


@pytest.mark.slow
def test_a_job_killed_on_two_ranks_goes_on_identically_on_four_and_on_one(work):
    for ranks in (2, 4, 1):
        (work / str(ranks)).mkdir()
        result = torchrun(ranks, "tests/loader/job.py", work, work / str(ranks), 3 * (ranks == 2), check=ranks != 2)
        assert ("SIGKILL" in result.stderr) == (ranks == 2), result.stderr
    for name, loader in job.loaders(work, 1).items():
        whole = list(loader)
        assert_same_batches(recorded([work / "2", work / "4"], name), whole)
        assert_same_batches(recorded([work / "2", work / "1"], name), whole)

    # Before it was killed, the first job also peeked on one rank, and went through a stream with unequal shares.
    assert sorted(x for rank in range(2) for x in json.loads((work / f"peek-{rank}.json").read_text())[0]) == [
        *range(8)
    ]
    streams = [json.loads((work / f"stream-{rank}.json").read_text()) for rank in range(2)]
    batches, states = ([[step[part] for step in it["steps"]] for it in streams] for part in ("batch", "state"))
    assert batches == [[[0, 2, 4, 6], [8, 10, 12, 14], [16, 18, 20, 22]], [[1, 3, 5, 7], [9, 11, 13, 15], [17, 19]]]
    assert states[0] == states[1]
    assert states[0][-1]["epoch"] == 1
    assert [it["resumed"] for it in streams] == [rank[1:] for rank in batches]
