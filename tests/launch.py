"""Real multi-rank jobs, over loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _environment():
    return os.environ | {
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "examples"), os.environ.get("PYTHONPATH")])),
    }


def torchrun_command(port, ranks, *options):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [*launcher, f"--nproc-per-node={ranks}", *options]


def torchrun(ranks, script, *arguments, check=True):
    command = [*torchrun_command(free_port(), ranks), ROOT / script, *map(str, arguments)]
    result = subprocess.run(command, env=_environment(), capture_output=True, text=True, timeout=400)
    assert not check or result.returncode == 0, result.stderr
    return result


def nodes(folder, *launches):
    """Run commands side by side, each with its own variables, as if on as many machines."""
    logs = [folder / f"node{number}.log" for number in range(len(launches))]
    running = []
    try:
        for log, (command, variables) in zip(logs, launches, strict=True):
            with log.open("w") as file:
                running.append(subprocess.Popen(command, env=_environment() | variables, stdout=file, stderr=file))
        assert not any(process.wait(400) for process in running), "\n".join(log.read_text() for log in logs)
    finally:
        for process in running:
            process.terminate()
