"""Helpers for tests that fetch."""

import multiprocessing
import socket
import time

import pytest

from pixelpipe.storage import transfer
from tests.storage.hub import Hub
from tests.storage.server import Server

FORK = multiprocessing.get_context("fork")  # a new interpreter would spend seconds importing torch


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(transfer, "FIRST_WAIT", 0.001)
    with Server() as running:
        yield running


@pytest.fixture
def hub(server, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test tried to reach {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", "/nowhere/token")
    with Hub(server) as running:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, running.root)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", running.root)
        yield running


def together(count, work):
    """Run `work()` in several processes that start at the same moment. All must succeed."""
    barrier = FORK.Barrier(count)
    processes = [FORK.Process(target=lambda: (barrier.wait(), work())) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * count


def killed_during(stall, work, until=lambda: True):
    """Run `work()` in a process, and kill it when the server has stalled and `until()` holds."""
    process = FORK.Process(target=work)
    process.start()
    try:
        assert stall.reached.wait(30)
        assert eventually(until)
    finally:
        process.kill()
        process.join()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()
