"""Worker processes. Each worker thread hands its pieces to a process, so the rest of the Loader sees only threads."""

from __future__ import annotations

import fcntl
import io
import multiprocessing
import os
import pickle
import signal
import socket
import stat
import traceback
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any, TypeVar, cast

import numpy as np
import torch

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.chunk import Chunk, seed_globals
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.integrations.albumentations import use_global_generators
from pixelpipe.integrations.torch_workers import become_worker
from pixelpipe.loader.dataset_batches import Collated
from pixelpipe.loader.options import WorkerOptions
from pixelpipe.loader.work import Work
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.blocks import AlreadyRead
from pixelpipe.sources.gather import Selected
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import Stage
from pixelpipe.types import Array, Ints

Message = list[memoryview]  # a pickle, and the buffers that it refers to
Layers = list[tuple[Sequence[Stage], Wanted]]
Made = TypeVar("Made", Chunk, Collated)

_OPEN_FILES = "/proc/self/fd"  # on Linux


class Processes:
    """Processes of the current start method. Process n seeds the global generators with `seed + n` as it starts."""

    def __init__(self, work: Work, workers: WorkerOptions, count: int, seed: int, pool: BufferPool) -> None:
        self.work = work
        self._plan = work.plan
        self._pool = pool
        self._all: list[_Worker] = []
        self._owner = os.getpid()
        self.close = weakref.finalize(self, _end, self._all, self._owner)
        for number in range(count):
            self._all.append(_Worker(work, workers, number, count, seed + number))
        self._idle = list(self._all)

    @property
    def idle(self) -> bool:
        """Whether all are alive and waiting, and so can serve another iteration."""
        waiting = self._owner == os.getpid() and len(self._idle) == len(self._all)
        return waiting and all(worker.process.is_alive() for worker in self._all)

    def make(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, context: Context) -> Chunk:
        """`Plan.make`, elsewhere. What the processes cannot read by themselves is read here, and sent."""
        layers: Layers = []
        roots = list(map(id, _roots(self._plan)))
        wanted = self._plan.filtering.wanted if slots is None else self._plan.finishing.run.needed
        while isinstance(source, Node | Selected) and id(source) not in roots:
            if isinstance(source, Selected):
                indices, source = source.locate(indices)[1], source.nodes[0]
            else:
                layers.insert(0, (source.stages, source.wanted))
                wanted = source.run.needed if source.stages else wanted
                source = cast(Source, source.source)
        read: Source | int
        if id(source) in roots:
            read = roots.index(id(source))
        else:
            chunk = source.read(indices, keys, Context(wanted=wanted))
            read = AlreadyRead(source.info.name, chunk, len(indices), rekeyed=False)
            indices = np.arange(len(indices))
        chunk = self._call(_make_chunk, read, layers, indices, keys, slots is not None)
        return chunk if slots is None else chunk.renumber(slots)

    def make_batch(self, indices: Ints, keys: Ints) -> Collated:
        """`DatasetBatches.make`, elsewhere."""
        return self._call(_make_batch, indices, keys)

    def _call(self, task: Callable[..., Made], *arguments: object) -> Made:
        request = _pack((task, arguments))
        worker = self._idle.pop()
        try:
            result = worker.ask(request, self._pool)
        finally:
            self._idle.append(worker)
        if isinstance(result, BaseException):
            raise result
        return cast(Made, result)


def _roots(plan: Plan) -> list[Source | Stream]:
    """The sources that a process has a copy of."""
    source = plan.node.source
    pooled = source.pooled_order() if isinstance(source, Source) else None
    return [source] if pooled is None else [source, pooled.pool]


class _Worker:
    """One process, and the socket to it."""

    def __init__(self, work: Work, workers: WorkerOptions, number: int, count: int, seed: int) -> None:
        self.socket, theirs = socket.socketpair()
        context: Any = multiprocessing.get_context(workers.start_method)  # its stubs lack `Process`
        self.process = context.Process(
            target=_serve, args=(theirs, work, workers.init_fn, number, count, seed), name="pixelpipe", daemon=True
        )
        with theirs:
            try:
                self.process.start()
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                self.socket.close()
                raise TypeError(
                    f"processes started by {context.get_start_method()} need a pipe or dataset that pickles, so define "
                    f"its functions and classes at the top level of a module, or pass num_workers=0: {error}"
                ) from error

    def ask(self, request: Message, pool: BufferPool) -> object:
        try:
            _send(self.socket, request)
            if self.socket not in wait([self.socket, self.process.sentinel]):
                raise EOFError
            parts = _receive(self.socket, pool)
        except (EOFError, OSError):
            self.process.join(1)
            code = self.process.exitcode
            how = f"was killed by {signal.Signals(-code).name}" if code and code < 0 else f"exited with status {code}"
            hint = " (the system may be out of memory)" if code == -signal.SIGKILL else ""
            raise RuntimeError(f"the Loader's worker process {self.process.pid} {how}{hint}") from None
        return _unpack(parts)


def _end(workers: list[_Worker], owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits this finaliser
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()
            worker.socket.close()


def _serve(
    connection: socket.socket, work: Work, init_fn: Callable[[int], object] | None, number: int, count: int, seed: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    torch.set_num_threads(1)
    Chunk.seed_globals = True
    seed_globals(seed)
    use_global_generators()
    if work.dataset is not None:
        _reopen_files()
        become_worker(number, count, seed, work.dataset)
    pool, parent = BufferPool(), multiprocessing.parent_process()
    assert parent is not None
    refusal = None
    try:
        if init_fn is not None:
            init_fn(number)
    except Exception as error:
        refusal = _pack(_portable(error))
    with suppress(EOFError, OSError):
        while connection in wait([connection, parent.sentinel]):
            request = _receive(connection, pool)
            _send(connection, refusal or _answer(request, work, pool))


def _reopen_files() -> None:
    """Gives this process its own position in each file that is open for reading. Forks share one, so a dataset that
    opened its file beforehand would read wherever another worker had last sought."""
    for name in os.listdir(_OPEN_FILES) if os.path.isdir(_OPEN_FILES) else ():
        with suppress(OSError):
            shared = int(name)
            flags = fcntl.fcntl(shared, fcntl.F_GETFL)
            if stat.S_ISREG(os.fstat(shared).st_mode) and flags & os.O_ACCMODE == os.O_RDONLY:
                position, own = os.lseek(shared, 0, os.SEEK_CUR), os.open(f"{_OPEN_FILES}/{name}", flags)
                os.dup2(own, shared, os.get_inheritable(shared))
                os.close(own)
                os.lseek(shared, position, os.SEEK_SET)


def _answer(request: Message, work: Work, pool: BufferPool) -> Message:
    try:
        task, arguments = _unpack(request)
        made = task(work, pool, *arguments)
        made.failures = [replace(failure, error=_portable(failure.error)) for failure in made.failures]
        return _pack(made)
    except Exception as error:
        return _pack(_portable(error))


def _make_chunk(
    work: Work, pool: BufferPool, read: Source | int, layers: Layers, indices: Ints, keys: Ints, finish: bool
) -> Chunk:
    slots = np.arange(len(indices)) if finish else None
    source: Any = _roots(work.plan)[read] if isinstance(read, int) else read
    for stages, wanted in layers:
        source = Node(source, stages, wanted)
    return work.plan.make(source, indices, keys, slots, Context(Destination(pool, len(indices) * finish)))


def _make_batch(work: Work, pool: BufferPool, indices: Ints, keys: Ints) -> Collated:
    assert work.batches is not None
    return work.batches.make(indices, keys, Destination(pool, len(indices) * (work.batches.collate_fn is None)))


def _portable(error: Exception) -> Exception:
    """The error with its traceback as text, as a RuntimeError if its own type would not survive the trip."""
    where = "in a worker process:\n" + "".join(traceback.format_tb(error.__traceback__))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if hasattr(copy, "add_note"):
        copy.add_note(where)
    return copy


class _Pickler(pickle.Pickler):
    """For our own processes only. Tensors go as arrays, whose memory is sent without a copy, and stages by name."""

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, Stage):
            return _known_stage, (obj.identity,)
        if type(obj) is torch.Tensor:
            with suppress(TypeError, RuntimeError):
                return _tensor, (obj.numpy(),)
        return NotImplemented


def _known_stage(identity: str) -> Stage:
    return Stage.known[identity]


def _tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array)


def _pack(value: object) -> Message:
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(file, 5, buffer_callback=buffers.append).dump(value)
    return [memoryview(file.getvalue()), *(buffer.raw() for buffer in buffers)]


def _unpack(parts: Message) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def _send(connection: socket.socket, parts: Message) -> None:
    for part in [np.array([len(parts), *map(len, parts)], np.int64).data, *parts]:
        connection.sendall(part)


def _receive(connection: socket.socket, pool: BufferPool) -> Message:
    def read(size: int) -> Array:
        array = pool.empty((size,), np.uint8)
        rest = array.data
        while len(rest):
            if not (count := connection.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return array

    count = int(read(8).view(np.int64)[0])
    return [read(size).data for size in read(8 * count).view(np.int64).tolist()]
