"""torchvision's transforms against their counterparts."""

import inspect
import io
import pickle
import warnings

import pytest
import torch
from PIL import Image, ImageFilter
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.adapters.support import PICTURE, PIXELS, assert_spread_alike, fused, gap, pipe_of
from tests.samples import MEAN, ONE_LEVEL, STD

pytestmark = pytest.mark.filterwarnings("error:pixelpipe has no", "ignore:The transform `ToTensor")

FIXED = {
    "CenterCrop": lambda M: M.CenterCrop((20, 70)),
    "Resize": lambda M: M.Resize(21, max_size=25),
    "Resize bicubic": lambda M: M.Resize((60, 47), Mode.BICUBIC),
    "Resize lanczos": lambda M: M.Resize((30, 47), Mode.LANCZOS),
    "Resize nearest": lambda M: M.Resize((19, 29), Mode.NEAREST),
    "Resize without antialias": lambda M: M.Resize(12, antialias=False),
    "Pad": lambda M: M.Pad((1, 2, 3, 4), fill=(9, 99, 199)),
    "Pad reflect": lambda M: M.Pad((3, 5), padding_mode="reflect"),
    "RandomCrop": lambda M: M.RandomCrop((51, 65), padding=(1, 2, 3, 4), fill=77),
    "RandomResizedCrop": lambda M: M.RandomResizedCrop(16, scale=(2, 2), ratio=(0.5, 0.8)),
    "RandomHorizontalFlip": lambda M: M.RandomHorizontalFlip(1),
    "RandomVerticalFlip": lambda M: M.RandomVerticalFlip(1),
    "RandomRotation": lambda M: M.RandomRotation((25, 25), Mode.BILINEAR, fill=50),
    "RandomRotation expand": lambda M: M.RandomRotation((25, 25), Mode.BICUBIC, expand=True),
    "RandomAffine": lambda M: M.RandomAffine(
        (9, 9), None, (1.3, 1.3), (7, 7, -4, -4), Mode.BICUBIC, (1, 2, 3), (9, 30)
    ),
    "RandomPerspective": lambda M: M.RandomPerspective(0, 1),
    "ColorJitter": lambda M: M.ColorJitter(brightness=(1.4, 1.4)),
    "ColorJitter contrast": lambda M: M.ColorJitter(contrast=(0.6, 0.6)),
    "ColorJitter saturation": lambda M: M.ColorJitter(saturation=(1.4, 1.4)),
    "Grayscale": lambda M: M.Grayscale(),
    "RandomGrayscale": lambda M: M.RandomGrayscale(1),
    "RandomInvert": lambda M: M.RandomInvert(1),
    "RandomPosterize": lambda M: M.RandomPosterize(3, 1),
    "RandomSolarize": lambda M: M.RandomSolarize(99, 1),
    "RandomAutocontrast": lambda M: M.RandomAutocontrast(1),
    "RandomEqualize": lambda M: M.RandomEqualize(1),
    "RandomAdjustSharpness": lambda M: M.RandomAdjustSharpness(1.8, 1),
    "GaussianBlur": lambda M: M.GaussianBlur((5, 7), 1.3),
    "RandomApply": lambda M: M.RandomApply([M.Pad(1), M.Resize(20, Mode.NEAREST)], 1),
    "RandomChoice": lambda M: M.RandomChoice([M.Pad(1), M.Pad(2)], [0, 1]),
    "RandomOrder": lambda M: M.RandomOrder([M.Pad(1), M.Pad((2, 3))]),
}


@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", FIXED)
def test_a_pil_image_stays_one_and_gets_the_originals_pixels(name, module):
    original = FIXED[name](module)
    ours, theirs = T.convert(original)(PICTURE), original(PICTURE)
    assert isinstance(ours, Image.Image)
    assert gap(ours, theirs).max() <= 1


@pytest.mark.parametrize("name", FIXED)
def test_a_v1_chain_is_fused_with_the_pixels_that_it_gives_from_a_pil_image(name):
    original = v1.Compose([FIXED[name](v1), v1.PILToTensor()])
    theirs = original(PICTURE)
    for ours in (*fused(original), T.convert(original)(torch.from_numpy(PIXELS))):
        assert ours.dtype == torch.uint8
        assert gap(ours, theirs).max() <= 1


@pytest.mark.parametrize("name", sorted(set(FIXED) - {"RandomRotation expand", "RandomAffine"}))  # bicubic needs PIL
def test_v2_is_fused_with_the_pixels_that_it_gives_from_a_tensor(name):
    original = FIXED[name](v2)
    assert gap(fused(original)[0], original(torch.from_numpy(PIXELS))).max() <= 1


def endings(module):
    yield module.Compose([module.ToTensor(), module.Normalize(MEAN, STD)])
    yield module.Compose([module.PILToTensor(), module.ConvertImageDtype(torch.float16)])
    yield module.Compose([module.PILToTensor(), module.RandomErasing(0)])


@pytest.mark.parametrize(
    "original",
    [
        *endings(v1),
        *endings(v2),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True), v2.Normalize(MEAN, STD), v2.ToPureTensor()]),
        v2.Compose([v2.RGB(), v2.Identity(), v2.ToImage(), v2.ToDtype(torch.float32)]),
        models.ResNet18_Weights.DEFAULT.transforms(crop_size=32, resize_size=37),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=30),
        models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms(),
    ],
)
def test_results_have_the_originals_dtype_and_range(original):
    theirs = original(PICTURE)
    for ours in (*fused(original), T.convert(original)(PICTURE)):
        assert ours.dtype == theirs.dtype
        assert gap(ours, theirs).max() <= ONE_LEVEL


ARGUMENTS = {
    **dict.fromkeys(["CenterCrop", "FiveCrop", "Resize", "RandomShortestSize", "RandomSolarize", "JPEG"], (9,)),
    **dict.fromkeys(["Pad", "RandomAdjustSharpness", "RandomPosterize", "GaussianBlur", "Grayscale"], (3,)),
    "AugMix": (4, 2, 2, 0.5, False, Mode.NEAREST, 7),
    "AutoAugment": (v1.AutoAugmentPolicy.SVHN, Mode.BILINEAR, (1, 2, 3)),
    "ColorJitter": (0.1, 0.2, (0.3, 0.4), 0.05),
    "ElasticTransform": ((30.0, 20.0), 3.0),
    "LinearTransformation": (torch.eye(3), torch.ones(3)),
    "Normalize": (MEAN, STD),
    "RandAugment": (3, 5, 11),
    "RandomAffine": (20, (0.1, 0.3), (0.7, 1.1), (0, 20, -9, 0)),
    "RandomCrop": ((8, 9), (1, 2, 3, 4), True, 0, "edge"),
    "RandomErasing": (0.3, (0.1, 0.2), (0.5, 2), "random"),
    "RandomIoUCrop": (0.4, 0.9, 0.6, 1.5, [0.2, 0.4], 7),
    "RandomPerspective": (0.3, 0.8),
    "RandomResize": (9, 12),
    "RandomResizedCrop": (9, (0.3, 0.7), (0.5, 1.1), Mode.BICUBIC),
    "RandomRotation": ((3, 8), Mode.BILINEAR, False, (4, 5)),
    "RandomZoomOut": (0, (1.5, 2), 0.2),
    "ScaleJitter": ((9, 12), (0.5, 1.5)),
    "SetClampingMode": (None,),
    "TenCrop": (9, True),
    "ToDtype": (torch.float16, True),
    "ConvertImageDtype": (torch.float16,),
    "TrivialAugmentWide": (5,),
}
ELSEWHERE = {"Compose", "RandomApply", "RandomChoice", "RandomOrder", "Lambda"}


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (module, name)
        for module in (v1, v2)
        for name in sorted(set(T.__all__) - ELSEWHERE)
        if inspect.isclass(kind := getattr(module, name, None)) and callable(vars(kind).get("forward", kind))
        if not name.endswith(("Mode", "Policy")) or name == "SetClampingMode"
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_each_transform_becomes_ours_of_the_same_arguments(module, name):
    """tests/transforms/test_oracle.py shows that those draw from the same distributions."""
    arguments = ARGUMENTS.get(name, ())
    ours, expected = T.convert(getattr(module, name)(*arguments)), getattr(T, name)(*arguments)
    assert type(ours) is type(expected)
    settings = [{key: value for key, value in vars(each).items() if key[0] != "_"} for each in (ours, expected)]
    assert settings[0] | {"mask_fill": 0} == settings[1] | {"mask_fill": 0}


@pytest.mark.parametrize(
    "step",
    [
        v1.RandomResizedCrop(16),
        v1.RandomCrop((50, 20), padding=2, pad_if_needed=True),
        v1.RandomPerspective(),
        v1.ColorJitter(0.4, 0.4, 0.4),
        v1.AutoAugment(),
        v1.RandAugment(interpolation=Mode.BILINEAR),
        v1.TrivialAugmentWide(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_random_v1_chains_are_spread_like_their_originals(step):
    original = v1.Compose([step, v1.PILToTensor()])
    assert_spread_alike(fused(original, count=400), [original(PICTURE) for _ in range(400)])


def test_a_v2_fill_reaches_masks_as_in_torchvision():
    original, mask = v2.Pad(2, fill=200), torch.ones(45, 61, dtype=torch.uint8)
    ours = T.convert(original)({"image": torch.from_numpy(PIXELS), "segmentation": mask})["segmentation"]
    assert torch.equal(ours, original(tv_tensors.Mask(mask)))


def test_our_containers_convert_what_they_are_given():
    chain = T.Compose([v1.Resize(20), T.RandomApply([v2.RandomInvert(1)], 1), torch.nn.Sequential(v1.Pad(1))])
    assert "fused, in one native call: Resize, RandomApply, Pad" in pipe_of(chain).explain()


def test_a_converted_preset_scripts():
    original, image = models.ResNet18_Weights.DEFAULT.transforms(crop_size=32, resize_size=37), torch.from_numpy(PIXELS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        assert gap(torch.jit.script(T.convert(original))(image), original(image)).max() <= ONE_LEVEL


def test_convert_is_a_function_and_the_module_of_its_name_still_opens():
    from pixelpipe.transforms.convert import Normalize

    assert inspect.isfunction(pp.transforms.convert)
    assert Normalize is T.Normalize
    assert b"pixelpipe.transforms.convert" in pickle.dumps(T.ToTensor())
    torch.save(T.Normalize(MEAN, STD), file := io.BytesIO())
    file.seek(0)
    assert torch.load(file, weights_only=False).std == STD


class Blur:
    def __call__(self, image):
        return image.filter(ImageFilter.BoxBlur(1))


class OwnFlip(v1.RandomHorizontalFlip):
    def forward(self, image):
        return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)


def hooked():
    flip = v1.RandomHorizontalFlip(0)
    flip.register_forward_hook(lambda module, arguments, image: v1.functional.invert(image))
    return flip


LEFT = {"Blur": Blur(), "OwnFlip": OwnFlip(), "Lambda": v1.Lambda(Blur()), "hook": hooked()}


@pytest.mark.parametrize("name", LEFT)
def test_convert_names_what_has_no_counterpart(name):
    with pytest.raises(TypeError, match=f"no counterpart of .*{name}"):
        T.convert(v1.Compose([v1.Resize(20), v1.RandomApply([LEFT[name]])]))


@pytest.mark.parametrize("container", [v1.Compose, T.Compose])
@pytest.mark.parametrize("name", LEFT)
def test_what_has_none_runs_on_a_pil_image_after_the_fused_start_with_one_warning(name, container):
    steps = [v1.CenterCrop(30), v1.RandomApply([LEFT[name]], 1), v1.Pad(1), LEFT[name], v1.ToTensor()]
    with pytest.warns(UserWarning, match=f"{name}.*slower") as caught:
        pipe = pipe_of(container(steps)).transform(T.Identity())
        (batch,) = pp.Loader(pipe, 1)
    assert len(caught) == 1
    assert "fused, in one native call: CenterCrop\n" in pipe.explain()
    assert gap(batch["image"][0], v1.Compose(steps)(PICTURE)).max() < 1e-6


@pytest.mark.parametrize(
    "steps",
    [
        [v1.CenterCrop(30), v1.Lambda(lambda image: image.float() / 255), v1.Normalize(MEAN, STD)],
        [v1.functional.to_pil_image, v1.CenterCrop(30), v1.ToTensor()],
        [v1.FiveCrop(9), v1.Lambda(torch.stack)],
    ],
)
def test_a_v1_chain_that_was_written_for_tensors_is_told_how_to_get_them(steps):
    with pytest.warns(UserWarning, match="no counterpart"):
        pipe = pipe_of(v1.Compose(steps))
    with pytest.raises((TypeError, AttributeError), match=r"got a PIL image: .* T\.Compose"):
        pipe[0]


def test_a_chain_for_tensors_gets_them_from_our_compose():
    steps = [v1.CenterCrop(30), v1.Lambda(lambda image: image.float() / 255), v1.Normalize(MEAN, STD)]
    with pytest.warns(UserWarning, match="no counterpart"):
        pipe = pipe_of(T.Compose(steps))
    assert gap(pipe[0]["image"], v1.Compose(steps)(torch.from_numpy(PIXELS))).max() < 1e-6


def test_a_foreign_transform_that_raises_is_called_once():
    calls = []

    def broken(image):
        calls.append(type(image))
        raise TypeError("a bug of the user's")

    with pytest.warns(UserWarning, match="no counterpart"):
        pipe = pipe_of(v1.Compose([broken, v1.ToTensor()]))
    with pytest.raises(TypeError, match="a bug of the user's"):
        pipe[0]
    assert len(calls) == 1


def test_filters_that_only_pillow_has_run_in_pillow():
    original = v1.Compose([v1.CenterCrop(40), v1.Resize(17, Mode.HAMMING), v1.PILToTensor()])
    assert torch.equal(pipe_of(original)[0]["image"], original(PICTURE))


def test_nearest_neighbours_fall_as_pillows_at_every_ratio():
    for side in range(1, 120):
        original = v1.Compose([v1.CenterCrop((20, 60)), v1.Resize((side, side), Mode.NEAREST), v1.PILToTensor()])
        for ours in (pipe_of(original)[0]["image"], T.convert(original)(torch.from_numpy(PIXELS))):
            assert torch.equal(ours, original(PICTURE)), side
