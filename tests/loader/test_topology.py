import os
from contextlib import nullcontext
from datetime import timedelta
from functools import cache

import pytest
import torch.distributed as dist

import pixelpipe as pp
from pixelpipe.loader import node_discovery, stream_end, topology
from pixelpipe.loader.rank_store import RankStore
from pixelpipe.storage import control_groups
from tests.loader.test_epochs import numbers

SRUN = {"SLURM_PROCID": 5, "SLURM_NTASKS": 8, "SLURM_STEP_ID": 0, "SLURM_NNODES": 2}
MPIRUN = {"OMPI_COMM_WORLD_RANK": 5, "OMPI_COMM_WORLD_SIZE": 8, "OMPI_COMM_WORLD_LOCAL_SIZE": 4}
TORCHRUN = {"RANK": 5, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4, "GROUP_WORLD_SIZE": 2}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One of 64 cores, with these variables, control groups and affinities."""

    def set_up(variables, files=(), ours=64, parents=64):
        for name in list(os.environ):
            if name.startswith(("SLURM_", "KUBERNETES_", "OMPI_", "PMI_")):
                monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(control_groups, "_ROOT", tmp_path)
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(parents if pid else ours), raising=False)

    return set_up


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (TORCHRUN, (5, 8, 2, 16)),
        (TORCHRUN | SRUN | {"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_CPUS_PER_TASK": 64}, (5, 8, 2, 16)),
        ({"RANK": 0, "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 2, "GROUP_WORLD_SIZE": 2}, (0, 3, 3, 32)),
        ({"RANK": 2, "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 1, "GROUP_WORLD_SIZE": 2}, (2, 3, 3, 64)),
        (SRUN, (5, 8, 2, 16)),
        (SRUN | {"SLURM_CPUS_PER_TASK": 6}, (5, 8, 2, 6)),
        (SRUN | {"SLURM_NNODES": 3, "SLURM_STEP_TASKS_PER_NODE": "3(x2),2", "SLURM_NODEID": 2}, (5, 8, 8, 32)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8, "SLURM_NNODES": 2}, (0, 1, 1, 64)),  # a batch script
        (SRUN | {"SLURM_PROCID": 0, "SLURM_PTY_PORT": 4000}, (0, 1, 1, 64)),  # a shell
        (MPIRUN | {"OMPI_MCA_orte_num_nodes": 2}, (5, 8, 2, 16)),
        ({"PMI_RANK": 5, "PMI_SIZE": 8, "MPI_LOCALNRANKS": 2}, (5, 8, 1, 32)),
        ({"RANK": 5, "WORLD_SIZE": 16, "KUBERNETES_SERVICE_HOST": "127.0.0.1"}, (5, 16, 16, 64)),
        ({"WORLD_SIZE": 8, "NODE_RANK": 0, "LOCAL_RANK": 3}, (0, 1, 1, 64)),  # Lightning's child, before fit
    ],
)
def test_each_launcher_gives_the_rank_the_ranks_the_lanes_and_the_workers(machine, variables, expected):
    machine(variables)
    place = topology.find_ranks(None, None)
    assert (place.rank, place.world, topology.default_lanes(place), topology.default_workers()) == expected


def test_plain_srun_shards_and_says_so_once(machine):
    machine(SRUN)
    loader = pp.Loader(range(16), 1, num_workers=0)
    with pytest.warns(UserWarning, match="srun started 8 processes") as caught:
        assert numbers(loader) == numbers(loader) == [5, 13]
    assert len(caught) == 1


def test_a_world_without_a_rank_is_refused(machine):
    machine({"WORLD_SIZE": 2})
    with pytest.raises(RuntimeError, match="RANK is not set"):
        len(pp.Loader(range(4), 1))


@pytest.mark.parametrize("pipe", [pp.Pipe(range(4)), pp.Pipe(range(4)).filter(bool)])
def test_a_loader_explains_itself_before_its_ranks_have_started(machine, pipe):
    machine({"WORLD_SIZE": 2})
    loader = pp.Loader(pipe, 2, steps_per_epoch=3)
    assert "batches of 2" in loader.explain()
    assert len(loader) == 3


V1 = "sys/fs/cgroup/cpu,cpuacct/"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"files": {"sys/fs/cgroup/cpu.max": "1150000 100000\n"}}, 3),
        (
            {
                "files": {
                    "proc/self/cgroup": "0::/pods/one/job\n",
                    "sys/fs/cgroup/pods/one/job/cpu.max": "max 100000\n",
                    "sys/fs/cgroup/pods/one/cpu.max": "800000 100000\n",
                }
            },
            2,
        ),
        (
            {
                "files": {
                    "proc/self/cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n",
                    V1 + "cpu.cfs_quota_us": "-1\n",
                    V1 + "cpu.cfs_period_us": "100000\n",
                    V1 + "docker/abc/cpu.cfs_quota_us": "1000000\n",
                    V1 + "docker/abc/cpu.cfs_period_us": "50000\n",
                }
            },
            5,
        ),
        ({"ours": 8, "parents": 8}, 2),  # a cpuset that the ranks share
        ({"ours": 8}, 8),  # each is pinned to its own
    ],
)
def test_four_ranks_share_the_cores_that_they_may_use(machine, options, expected):
    machine(TORCHRUN, **options)
    assert topology.default_workers() == expected


@pytest.mark.parametrize(("nodes", "lanes"), [("aaaa", 1), ("aabb", 2), ("aaab", 4), ("aaaabb", 3), ("abab", 4)])
def test_no_lane_is_read_by_two_nodes(nodes, lanes):
    assert node_discovery.lanes_for(list(nodes)) == lanes


@pytest.fixture
def pods(machine, monkeypatch):
    """Makes this process each of four ranks in turn, on two hosts, with a store between them and no variables."""
    machine({})
    store, joined = dist.HashStore(), [cache(node_discovery._discovery_in.__wrapped__) for _ in range(4)]

    def become(rank):
        monkeypatch.setattr(dist, "get_rank", lambda: rank)
        monkeypatch.setattr(node_discovery.socket, "gethostname", lambda: f"pod{rank // 2}")
        monkeypatch.setattr(node_discovery, "_discovery_in", joined[rank])
        return topology.find_ranks(None, None)

    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_world_size", lambda: 4)
    monkeypatch.setattr(RankStore, "of_job", lambda: RankStore(store))
    return become


def test_ranks_tell_each_other_their_nodes(pods):
    for rank in range(4):
        pods(rank)
    assert [(topology.default_lanes(pods(rank)), topology.default_workers()) for rank in range(4)] == [(2, 32)] * 4


def test_a_rank_that_waited_in_vain_settles_the_lanes_for_all(pods, monkeypatch):
    monkeypatch.setattr(topology, "_PATIENCE_FOR_LANES", 0.01)
    with pytest.warns(UserWarning, match="pass lanes="):
        assert topology.default_lanes(pods(0)) == 1
    assert [topology.default_lanes(place) for place in [pods(1), pods(2), pods(3)][2:]] == [1]


def test_one_ranks_state_tells_the_others_where_their_streams_have_got_to(pods):
    def loader(rank):
        pods(rank)
        return pp.Loader(
            pp.Pipe(range(999)).filter(lambda x: tried.append(x) or x % 3), 2, steps_per_epoch=5, num_workers=0
        )

    tried, loaders = [], list(map(loader, range(4)))
    for rank in [0, 1, 2, 3] * 6:
        pods(rank)
        loaders[rank]._options.shared_name = "the same on each"
        list(loaders[rank])
    pods(0)
    state, resumed = loaders[0].state_dict(), loader(3)
    resumed.load_state_dict(state)
    tried.clear()
    batches = numbers(resumed)
    assert min(tried) > 300
    assert batches == numbers(loaders[3])


def test_a_state_that_is_loaded_before_the_process_group_starts_goes_straight_to_its_place(monkeypatch):
    tried = []
    pipe = pp.Pipe(range(9999)).filter(lambda x: tried.append(x) or x % 2)
    first, second = (pp.Loader(pipe, 100, steps_per_epoch=5, num_workers=0) for _ in "ab")
    list(first)
    second.load_state_dict(first.state_dict())
    for name, value in {"is_initialized": True, "get_rank": 0, "get_world_size": 1}.items():
        monkeypatch.setattr(dist, name, lambda value=value: value)
    tried.clear()
    assert numbers(second) == list(range(1001, 2000, 2))
    assert min(tried) == 999


def test_a_sampler_that_differs_between_ranks_is_refused(pods):
    for rank in range(4):
        pods(rank)
        loader = pp.Loader(range(16), 1, sampler=range(rank, 16, 4), num_workers=0)
        loader._options.shared_name = "the same on each"
        with pytest.raises(ValueError, match="other indices on another rank") if rank else nullcontext():
            list(loader)


def test_the_streams_group_has_the_jobs_timeout_and_says_how_to_do_without(monkeypatch):
    def refuse(backend, timeout):
        raise RuntimeError(f"no address for {backend} within {timeout.seconds} s")

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", node_discovery.socket.if_indextoname(1))
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1, timeout=timedelta(seconds=77))
    try:
        monkeypatch.setattr(dist, "new_group", refuse)
        with pytest.raises(RuntimeError, match=r"gloo within 77 s.*GLOO_SOCKET_IFNAME.*steps_per_epoch"):
            next(stream_end.end_together(iter([])))
    finally:
        dist.destroy_process_group()
