"""Delivery to a device. Without a GPU, the meta device stands in for one, and torch's CUDA calls are recorded."""

import threading
from collections import UserDict, namedtuple
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pytest
import timm
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.loader.device import DeviceTransfer
from tests.samples import MEAN, STD, assert_same_batches, recipe

FLOATS = [T.ToTensor(), T.Normalize(MEAN, STD)]
CROP = T.RandomResizedCrop((24, 32))


@pytest.fixture
def sent(monkeypatch):
    """What is copied to a device, which is really the CPU."""
    found = []
    monkeypatch.setattr(DeviceTransfer, "_copy", lambda self, tensor: found.append(tensor) or tensor.clone())
    return found


@pytest.mark.parametrize(
    "build",
    [
        lambda pipe: pipe.transform(T.Compose([CROP, T.ToTensor()])).transform(T.Normalize(MEAN, STD)),
        lambda pipe: pipe.transform(T.Compose([CROP, *FLOATS, T.ToDtype(torch.float16)])).to_tuple("label", "image"),
        lambda pipe: pipe.transform(T.Compose([CROP, *FLOATS, T.RandomErasing(value=[1, 2, 3]), T.RandomErasing()])),
        lambda pipe: pipe.map(abs, "label").transform(T.Compose([CROP, *FLOATS, T.RandomErasing(value="random")])),
        lambda pipe: pipe.transform(timm.data.create_transform(32, True, re_prob=0.7, re_mode="pixel", re_count=2)),
        lambda pipe: pipe.transform(timm.data.create_transform(32, True, re_prob=0.7, re_mode="rand")),
        lambda pipe: pipe.transform(
            T.Views(weak=T.Compose([CROP, *FLOATS]), strong=T.Compose([CROP, *FLOATS, T.RandomErasing(1)]))
        ),
    ],
)
def test_a_device_gets_bytes_and_makes_the_same_images_of_them(photos, sent, build):
    pipe = build(pp.folder(photos))
    there, here = (next(iter(pp.Loader(pipe, 16, True, device=device))) for device in ("meta", None))
    assert {tensor.dtype for tensor in sent} == {torch.uint8, torch.int64}
    if isinstance(here, dict):
        assert there.pop("__key__") == here.pop("__key__")
    torch.testing.assert_close(there, here, atol=1e-5, rtol=1e-3)


def test_a_second_image_is_erased_where_the_first_is(sent):
    images = torch.randint(256, (8, 3, 12, 14), dtype=torch.uint8)
    pipe = pp.Pipe({"image": images, "other": images}).declare(other="image")
    (batch,) = pp.Loader(pipe.transform(T.Compose([*FLOATS, T.RandomErasing(1)])), 8, device="meta")
    assert (batch["image"] == 0).flatten(1).any(1).all()
    torch.testing.assert_close(batch["image"], batch["other"])


def test_floats_are_made_on_the_cpu_if_a_function_needs_them(photos, sent):
    pipe = pp.folder(photos).transform(T.Views(one=recipe())).map(torch.neg, "one")
    next(iter(pp.Loader(pipe, 4, device="meta")))
    assert torch.float32 in {tensor.dtype for tensor in sent}


@dataclass(frozen=True, slots=True)
class Frozen:
    x: object


class Cyclic:
    def __init__(self, x):
        self.x, self.owner = x, self


class Private(Frozen):
    __slots__ = ("__unset", "__weakref__")


KINDS = [Frozen, Private, Cyclic, namedtuple("Named", "x"), lambda x: SimpleNamespace(x=x)]
MAPPINGS = [UserDict, MappingProxyType, dict]


@pytest.mark.parametrize("kind", [*KINDS, *(lambda x, kind=kind: kind({"x": x}) for kind in MAPPINGS)])
def test_a_batch_of_any_type_reaches_the_device(kind):
    (batch,) = pp.Loader(range(4), 4, collate_fn=lambda samples: kind([Frozen(torch.tensor(samples))]), device="meta")
    assert type(batch) is type(kind(0))
    assert (batch.x if hasattr(batch, "x") else batch["x"])[0].x.is_meta


def test_a_device_other_than_cuda_is_used_by_one_thread_only():
    loader = pp.Loader(range(8), 2, device="meta", batch_transform=lambda _: threading.get_ident(), num_workers=3)
    assert set(loader) == {threading.get_ident()}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_transform_runs_in_the_same_modes_with_any_number_of_workers(workers):
    def modes(_):
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")

    loader = pp.Loader(range(4), 2, batch_transform=modes, num_workers=workers)
    with torch.autocast("cpu"):
        assert set(loader) == {(True, False, False)}
    with torch.no_grad():
        assert set(loader) == {(False, False, False)}
    with torch.inference_mode():
        assert set(loader) == {(False, True, False)}


def test_a_wrapped_or_subclassed_batch_transform_is_keyed_like_the_plain_one(photos):
    class Subclass(T.MixUp):
        pass

    pipe, mixup = pp.folder(photos).transform(recipe()), T.MixUp(num_classes=3)
    chained = torch.nn.Sequential(mixup)
    assert_same_batches(*(pp.Loader(pipe, 16, batch_transform=chained, num_workers=n) for n in (0, 2)))
    for transform in (Subclass(num_classes=3), lambda batch: mixup(batch)):
        ours = pp.Loader(pipe, 16, batch_transform=transform, num_workers=2)
        assert_same_batches(ours, pp.Loader(pipe, 16, batch_transform=mixup))
    (batch,) = pp.Loader(pipe, 53, batch_transform=lambda batch: [mixup(batch)["label"] for _ in "ab"])
    assert not torch.equal(*batch)


@pytest.fixture
def cuda(monkeypatch):
    """Two GPUs that write down what they are told. Their tensors are meta tensors."""
    gpu, to = SimpleNamespace(calls=[], current=0, pinned=[]), torch.Tensor.to

    class Stream:
        def __init__(self, device, name="side"):
            self.name = f"{name} {device.index}"

        def wait_stream(self, other):
            gpu.calls.append(f"{self.name} waits for {other.name}")

        def synchronize(self):
            gpu.calls.append(f"{self.name} is done")

    @contextmanager
    def on(stream):
        gpu.calls.append(f"on {stream.name}")
        yield

    def copy(tensor, target, non_blocking=False):
        if getattr(target, "type", None) != "cuda":
            return to(tensor, target)
        gpu.calls.append(f"copy to {target}")
        return to(tensor, "meta")

    def allocate(*shape, pin_memory=False, plain=torch.empty, **options):
        gpu.pinned += shape * pin_memory
        return plain(*shape, **options)

    for name, value in {
        "is_available": lambda: True,
        "current_device": lambda: gpu.current,
        "current_stream": lambda _: Stream(torch.device("cuda", gpu.current), "main"),
        "set_device": lambda device: gpu.calls.append(f"thread on {device}"),
        "Stream": Stream,
        "stream": on,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, stream: gpu.calls.append(f"kept for {stream.name}"))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: gpu.calls.append("pinned") or tensor)
    monkeypatch.setattr(torch, "empty", allocate)
    return gpu


def test_cuda_calls_come_in_a_safe_order_on_the_gpu_that_is_current_in_each_iteration(cuda):
    def transform(batch):
        cuda.calls.append("transform")
        return batch

    options = {"collate_fn": lambda samples: Frozen(torch.tensor(samples)), "batch_transform": transform}
    loader = pp.Loader(range(4), 4, device="cuda", num_workers=1, **options)
    for n in (0, 1):
        cuda.current, cuda.calls = n, []
        list(loader)
        waits = f"side {n} waits for main {n}"
        sending = [f"on side {n}", f"copy to cuda:{n}", waits, "transform", f"side {n} is done"]
        assert cuda.calls == [waits, f"thread on cuda:{n}", *sending, f"kept for main {n}"]


@pytest.mark.parametrize("processes", [False, True])
def test_only_whole_batches_take_pinned_memory(photos, cuda, processes):
    pipe = pp.folder(photos).take(32).transform(T.Resize((32, 32))).map(torch.clone, "image")
    list(pp.Loader(pipe, 32, pin_memory=True, num_workers=1, processes=processes, multiprocessing_context="fork"))
    assert cuda.pinned == [32 * 3 * 32 * 32]
    assert cuda.calls.count("pinned") == 2


def test_a_worker_that_cannot_start_is_an_error(cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(pp.Loader(range(4), 2, device="cuda", num_workers=2))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pixelpipe-worker")]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_batches_match_the_cpus(photos):
    pipe = pp.folder(photos).transform(T.Compose([recipe(128), T.RandomErasing(value="random")]))
    for there, here in zip(list(pp.Loader(pipe, 4, device="cuda")), pp.Loader(pipe, 4), strict=True):
        assert torch.allclose(there["image"].cpu(), here["image"], atol=1e-5)
