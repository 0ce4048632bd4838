import copy
import io
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

from benchmarks.patterns import MEAN, STD
from pixelpipe.deferred import session
from pixelpipe.deferred.tensors import DeferredTensor
from pixelpipe.image import _core
from tests.deferred.compare import assert_same, deferred, fates


def normalised_then_changed(image):
    scaled = F.to_tensor(image.resize((9, 7)))
    normalised = F.normalize(scaled, MEAN, STD)
    return torch.cat([scaled.mul_(2), normalised])


USUAL = T.Compose([T.RandomResizedCrop(24), T.ToTensor(), T.Normalize(MEAN, STD)])
CONVERSIONS = {
    "v1": USUAL,
    "levels": T.Compose([T.Resize((9, 7)), T.PILToTensor()]),
    "converted": T.Compose(
        [T.Resize((9, 7)), T.PILToTensor(), T.ConvertImageDtype(torch.float32), T.Normalize(0.5, 0.25)]
    ),
    "halves": T.Compose([T.Resize((9, 7)), T.PILToTensor(), T.ConvertImageDtype(torch.float16)]),
    "grey": T.Compose([T.Resize((9, 7)), T.Grayscale(), T.ToTensor(), T.Normalize([0.5], [0.5])]),
    "one row": T.Compose([T.Resize((1, 7)), T.ToTensor()]),
    "erased": T.Compose([*USUAL.transforms, T.RandomErasing(value="random")]),
    "twice": T.Compose([*USUAL.transforms, T.Normalize(torch.tensor(MEAN), np.array(STD), inplace=True)]),
    "mean of each pixel": T.Compose([T.Resize((9, 7)), T.ToTensor(), T.Normalize(torch.rand(3, 9, 7), 1)]),
    "v2": v2.Compose([v2.Resize((9, 7)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]),
    "v2 pure": v2.Compose([v2.Resize((9, 7)), v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor()]),
    "v2 by class": v2.Compose(
        [v2.Resize((9, 7)), v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None})]
    ),
    "v2 floats by class": v2.Compose(
        [
            v2.Resize((9, 7)),
            v2.ToImage(),
            v2.ToDtype(torch.float32),
            v2.ToDtype({tv_tensors.Image: torch.half, "others": None}),
        ]
    ),
    "functions": lambda image: F.normalize(F.to_tensor(F.resize(image, [9, 7])), MEAN, STD),
    "v2 functions": lambda image: v2.functional.normalize(CONVERSIONS["v2"](image), [0.1], [-3]),
    "normalised apart": lambda image: F.normalize(USUAL(image), MEAN, torch.tensor(STD)),
    "normalised, then changed": normalised_then_changed,
    "changed, then normalised": lambda image: F.normalize(F.to_tensor(image.resize((9, 7))).add_(1), MEAN, STD),
}


@pytest.mark.parametrize("join", [list, default_collate, torch.stack, torch.cat], ids=lambda join: join.__name__)
@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_conversion_gives_the_same_class_strides_and_bits(jpegs, name, join):
    assert_same(lambda: join([CONVERSIONS[name](Image.open(path).convert("RGB")) for path in jpegs.paths]))


def set_row(tensor):
    batch = torch.zeros(2, *tensor.shape)
    batch[1] = tensor
    return batch


def change_through_numpy(tensor):
    tensor.numpy()[0] = 3
    return default_collate([tensor, tensor])


def change_the_batch(tensor):
    return default_collate([tensor, tensor]).zero_(), tensor


def saved(tensor):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def scripted(tensor):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.jit.script(T.Normalize(MEAN, STD, inplace=True))(tensor) + 0, tensor


USES = [
    *(torch.as_tensor, torch.tensor, torch.Tensor, torch.FloatTensor, torch.autograd.Variable, tv_tensors.Image),
    *(np.array, np.asarray, repr, len, list, copy.copy, copy.deepcopy, torch.from_dlpack),
    *(set_row, change_through_numpy, change_the_batch, saved, scripted),
    lambda tensor: pickle.loads(pickle.dumps(tensor)),
    lambda tensor: torch.nn.Parameter(tensor).detach(),
    lambda tensor: (isinstance(tensor, torch.FloatTensor), tensor.type(), tensor.is_contiguous(), tensor.size(1)),
    lambda tensor: (tensor.as_subclass(tv_tensors.Mask), tensor.data, tensor.T.shape, tensor.tolist()),
    lambda tensor: (tensor.unsqueeze_(0), default_collate([tensor] * 2)),
    lambda tensor: (tensor[1].mul_(2), torch.stack([tensor, tensor], dim=1)),
    lambda tensor: torch.stack(tensors=[tensor, tensor.double()]),
    lambda tensor: torch.stack([tensor, tensor], axis=-1),
    lambda tensor: torch.zeros(3, 24, 24, dtype=torch.float64).copy_(tensor),
    lambda tensor: setattr(tensor, "note", 1) or (tensor + 1, tensor.note),
    lambda tensor: F.to_pil_image(tensor),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", USES)
def test_any_use_of_a_deferred_tensor_gives_what_a_plain_one_gives(photo, use):
    assert deferred(lambda: isinstance(USUAL(Image.open(photo)), DeferredTensor))
    assert_same(lambda: use(USUAL(Image.open(photo))))


def test_a_change_to_the_image_or_the_mean_counts_from_then_on(photo):
    def run():
        convert, image = T.Compose([T.ToTensor(), T.Normalize([0.1] * 3, STD)]), Image.open(photo)
        before = convert(image)
        image.putpixel((0, 0), (1, 2, 3))
        convert.transforms[1].mean[0] = 0.9
        return default_collate([before, convert(image)])

    assert_same(run)


def test_a_hook_on_a_transform_is_called(photo):
    normalize, seen = T.Normalize(MEAN, STD), []
    normalize.register_forward_hook(lambda module, inputs, output: seen.append(output.shape))
    deferred(lambda: T.Compose([T.Resize((5, 4)), T.ToTensor(), normalize])(Image.open(photo)))
    assert seen == [(3, 5, 4)]


@pytest.mark.parametrize(
    "step",
    [
        *(T.ColorJitter(hue=0.5), T.Grayscale(3), T.Pad((1, 9), padding_mode="reflect"), T.Pad(3, padding_mode="edge")),
        *(v2.ColorJitter(hue=0.5), v2.Grayscale(3), v2.Pad([1, 2, 3, 4], padding_mode="symmetric")),
    ],
    ids=repr,
)
def test_steps_that_leave_pillow_inside_torchvision_stay_deferred(photo, step):
    assert_same(lambda: step(Image.open(photo)))
    (fate,) = fates(lambda: USUAL(step(Image.open(photo).crop((0, 0, 50, 50)))).sum())
    assert fate.text.startswith("deferred until it became a tensor")


def test_code_that_goes_by_the_exact_class_takes_the_same_way(photo):
    def run():
        image = Image.open(photo)
        padded = v2.Pad(2, fill={Image.Image: 200, "others": 0})(image.convert("RGB"))
        tensor = USUAL(padded)
        return (
            type(image).__name__,
            type(image) in [Image.Image],
            type(padded) in [Image.Image],
            type(tensor) in [torch.Tensor],
            padded,
        )

    assert_same(run)


@pytest.fixture
def decodings(monkeypatch):
    """The files that the core is given, once its checks against Pillow are over."""
    files, render = [], _core.render

    def counting(tasks, bypass):
        files.extend(task[0] for task in tasks if isinstance(task[0], bytes))
        return render(tasks, bypass)

    monkeypatch.setattr(_core, "render", counting)
    return files


@pytest.mark.parametrize("most_held", [1 << 30, 0])
def test_many_views_decode_a_file_once(jpegs, decodings, monkeypatch, most_held):
    monkeypatch.setattr(session, "_MOST_HELD_BYTES", most_held)

    def views():
        images = (Image.open(path).convert("RGB") for path in jpegs.paths)
        return default_collate([[USUAL(image) for _ in range(5)] for image in images])

    assert_same(views)
    counts = [decodings.count(path.read_bytes()) for path in jpegs.paths]
    # If views cannot wait, only the first file shows that there are several.
    assert counts == [1 if most_held else 2] + [1] * 11


def test_files_that_wait_for_their_batch_take_bounded_memory(jpegs, decodings, monkeypatch):
    monkeypatch.setattr(session, "_MOST_HELD_BYTES", 3 * max(path.stat().st_size for path in jpegs.paths))

    def waiting_files():
        tensors = [USUAL(Image.open(path).convert("RGB")) for path in jpegs.paths]
        return sum(path.stat().st_size for path in jpegs.paths if path.read_bytes() not in decodings), tensors

    assert deferred(waiting_files)[0] <= session._MOST_HELD_BYTES
