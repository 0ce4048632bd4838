"""Real jobs on two nodes, over loopback."""

import json
import sys

import pytest

from tests.launch import ROOT, free_port, nodes, torchrun_command
from tests.loader.test_remote import tar_of
from tests.storage.server import Server

SHARDS, EACH = 24, 10
JOB = ROOT / "tests/loader/node_job.py"


@pytest.fixture
def run(tmp_path):
    """Gives each rank's record, and the share of the shards that each node downloaded."""

    def run(*launches):
        nodes(tmp_path, *launches)
        records = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("rank*.json"))]
        assert sorted(number for record in records for number in record["seen"]) == list(range(SHARDS * EACH))
        fetched = [request.path for request in server.requests if request.method == "GET"]
        return records, [sum(f"node{node}" in path for path in fetched) / SHARDS for node in range(2)]

    with Server() as server:
        tars = [tar_of({f"{n}.cls": b"%d" % n for n in range(s * EACH, (s + 1) * EACH)}) for s in range(SHARDS)]
        urls = [[server.put(f"node{node}-{s}.tar", tar) for s, tar in enumerate(tars)] for node in range(2)]
        (tmp_path / "shards.json").write_text(json.dumps({"urls": urls, "counts": [EACH] * SHARDS}))
        yield run


@pytest.mark.slow
def test_unequal_nodes_under_torchrun_fetch_their_shares_and_accelerate_evaluates_exactly(run, tmp_path):
    port = free_port()
    commands = [torchrun_command(port, 2 - node, "--nnodes=2", f"--node-rank={node}") for node in range(2)]
    records, shares = run(*(([*command, JOB, tmp_path], {}) for command in commands))
    assert shares == pytest.approx([2 / 3, 1 / 3])
    assert [record["right"] for record in records] == [[26, 53]] * 3


@pytest.mark.slow
def test_nodes_under_lightnings_own_launcher_fetch_their_shares(run, tmp_path):
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    records, shares = run(*(([sys.executable, JOB, tmp_path], variables | {"NODE_RANK": node}) for node in "01"))
    assert shares == [1 / 2, 1 / 2]
    assert [record["length"] for record in records] == [30] * 4  # before fit, every process is a job by itself
