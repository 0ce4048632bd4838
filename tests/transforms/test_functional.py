"""Each operation at fixed parameters, against torchvision's."""

import pytest
import torch
from torchvision.transforms.v2 import functional as oracle

from pixelpipe.errors import SampleTypeError
from pixelpipe.transforms import functional as F
from tests.transforms.cases import FLOAT, assert_same, gap, pil, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore:The image decoding", "ignore:Anti-alias")

BICUBIC = oracle.InterpolationMode.BICUBIC
CORNERS, MOVED = [[0, 0], [10, 0], [10, 16], [0, 16]], [[1, 2], [9, 1], [8, 15], [2, 13]]

CALLS = [
    ("horizontal_flip", {}),
    ("vertical_flip", {}),
    *(("crop", {"top": top, "left": left, "height": 9, "width": 7}) for top, left in [(2, 3), (-3, 6), (12, -2)]),
    *(("center_crop", {"output_size": size}) for size in ([6, 8], [8, 6], [7], [20, 6], [50, 64])),
    ("five_crop", {"size": [6, 5]}),
    ("ten_crop", {"size": [6, 5]}),
    ("ten_crop", {"size": [4], "vertical_flip": True}),
    *(("pad", {"padding": [1, 2, 3, 4], "padding_mode": mode}) for mode in ("edge", "reflect", "symmetric")),
    ("pad", {"padding": [2, 3], "fill": [1.0]}),
    ("pad", {"padding": [-2, 3, 1, -1]}),
    ("erase", {"i": 2, "j": 3, "h": 4, "w": 5, "v": torch.ones(1, 1, 1)}),
    *(("resize", {"size": size}) for size in ([7], [30], [9, 25])),
    ("resize", {"size": [20], "max_size": 22}),
    ("resize", {"size": None, "max_size": 13}),
    *(("resize", {"size": [9, 25], "interpolation": mode}) for mode in ("nearest", "nearest-exact", "bicubic")),
    ("resize", {"size": [6, 5], "antialias": False}),
    ("resized_crop", {"top": 1, "left": 2, "height": 12, "width": 8, "size": [7, 9]}),
    *(("rotate", {"angle": angle}) for angle in (17.0, 45.0, 90.0, 180.0)),
    *(("rotate", {"angle": angle, "expand": True}) for angle in (-33.0, 90.0)),
    ("rotate", {"angle": 25.0, "interpolation": "bilinear", "center": [3.0, 4.0], "fill": [1.0]}),
    ("affine", {"angle": 21.0, "translate": [2.0, -1.0], "scale": 1.2, "shear": [8.0, -5.0]}),
    ("affine", {"angle": 0.0, "translate": [0.0, 0.0], "scale": 0.5, "shear": [0.0, 0.0]}),
    ("affine", {"angle": 9.0, "translate": [1.0, 0.0], "scale": 0.8, "shear": [3.0, 0.0], "interpolation": "bilinear"}),
    ("perspective", {"startpoints": CORNERS, "endpoints": MOVED}),
    *((f"adjust_{kind}", {f"{kind}_factor": factor}) for kind in ("brightness", "contrast") for factor in (0.3, 1.7)),
    *((f"adjust_{kind}", {f"{kind}_factor": factor}) for kind in ("saturation", "sharpness") for factor in (0.0, 1.9)),
    *(("adjust_hue", {"hue_factor": factor}) for factor in (-0.5, -0.13, 0.0, 0.31)),
    ("adjust_gamma", {"gamma": 0.6, "gain": 0.9}),
    *(("posterize", {"bits": bits}) for bits in (1, 3, 8)),
    ("solarize", {"threshold": 0.6}),
    ("invert", {}),
    ("autocontrast", {}),
    ("equalize", {}),
    ("rgb_to_grayscale", {}),
    ("rgb_to_grayscale", {"num_output_channels": 3}),
    ("grayscale_to_rgb", {}),
    ("gaussian_blur", {"kernel_size": [3, 7]}),
    ("gaussian_blur", {"kernel_size": [5, 5], "sigma": [0.4, 2.0]}),
]
calls = pytest.mark.parametrize(("name", "options"), CALLS, ids=[name for name, _ in CALLS])
IMAGES = [textured(17, 11), textured(44, 61, seed=1), textured(33, 20, 1)]


@calls
def test_within_one_level_of_torchvision(name, options):
    batch = torch.stack([textured(seed=seed) for seed in range(4)]).unflatten(0, (2, 2))
    for image in [*IMAGES, batch, FLOAT(IMAGES[1]), *map(pil, IMAGES)]:
        assert gap(getattr(F, name)(image, **options), getattr(oracle, name)(image, **options)).max() <= 1


@calls
def test_scripted_functions_equal_eager_ones(name, options):
    function = getattr(F, name)
    with torch.jit.optimized_execution(False):
        assert_same(torch.jit.script(function)(IMAGES[1], **options), function(IMAGES[1], **options))


@pytest.mark.parametrize("name", sorted(set(F.__all__) - {"InterpolationMode", "to_pil_image", *dict(CALLS)}))
def test_the_other_functions_script_too(name):
    assert isinstance(torch.jit.script(getattr(F, name)), torch.jit.ScriptFunction)


def test_scripted_code_may_name_an_interpolation_mode():
    def shrink(image: torch.Tensor) -> torch.Tensor:
        return F.resize(image, [8, 9], F.InterpolationMode.BICUBIC)

    assert_same(torch.jit.script(shrink)(IMAGES[1]), F.resize(IMAGES[1], (8, 9), BICUBIC))


def test_elastic_permute_and_normalize_match_torchvision():
    image, displacement = IMAGES[1], torch.randn(1, 44, 61, 2) / 20
    assert gap(F.elastic(image, displacement, fill=9), oracle.elastic(image, displacement, fill=9)).max() <= 1
    assert_same(F.permute_channels(image, [2, 0, 1]), oracle.permute_channels(image, [2, 0, 1]))
    statistics = [0.4, 0.5, 0.6], [0.2, 0.3, 0.1]
    assert_same(F.normalize(FLOAT(image), *statistics), oracle.normalize(FLOAT(image), *statistics))


@pytest.mark.parametrize("source", [torch.uint8, torch.int16, torch.float32, torch.float64])
@pytest.mark.parametrize("target", [torch.uint8, torch.int8, torch.int16, torch.float16, torch.float32, torch.float64])
def test_scaling_between_types_matches_torchvision(source, target):
    image = oracle.to_dtype(torch.arange(256, dtype=torch.uint8).reshape(1, 16, 16), source, scale=True)
    expected = oracle.to_dtype(image, target, scale=True)
    if (source, target) == (torch.float32, torch.int16):  # torchvision's float32 arithmetic overflows on white
        expected = oracle.to_dtype(image.double(), target, scale=True)
    torch.testing.assert_close(F.to_dtype(image, target, scale=True), expected)


@pytest.mark.parametrize("quality", [1, 30, 75, 100])
def test_jpeg_gives_the_bytes_of_a_real_codec(quality):
    for shape in [(17, 11, 3), (32, 48, 3), (41, 70, 3), (20, 3, 3), (1, 1, 3), (18, 21, 1)]:
        image = textured(*shape)
        assert_same(F.jpeg(image, quality), oracle.jpeg(image, quality))


@pytest.mark.parametrize("old", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("new", ["XYXY", "xywh", "CXCYWH"])
def test_box_formats_convert_as_in_torchvision(old, new):
    boxes = torch.tensor([[3.0, 4.0, 10.0, 21.0], [0.5, 0.0, 2.0, 1.0]])
    assert_same(F.convert_bounding_box_format(boxes, old, new), oracle.convert_bounding_box_format(boxes, old, new))


def test_loose_boxes_are_clamped_and_sanitized():
    boxes = torch.tensor([[-3.0, 4.0, 30.0, 21.0], [1.0, 1.0, 1.5, 9.0], [2.0, 2.0, 5.0, 5.0]])
    assert F.clamp_bounding_boxes(boxes, "XYXY", (17, 11))[0].tolist() == [0, 4, 11, 17]
    assert F.sanitize_bounding_boxes(boxes, "XYXY", (17, 11))[1].tolist() == [False, False, True]


def test_a_palette_survives_padding():
    image = pil(IMAGES[0]).quantize(16)
    for mode in ("edge", "reflect"):
        assert (
            gap(F.pad(image, 2, padding_mode=mode).convert("RGB"), F.pad(image.convert("RGB"), 2, None, mode)).max()
            == 0
        )


def test_pil_images_and_arrays_convert_both_ways():
    for channels in (1, 2, 3, 4):
        image = textured(channels=channels)
        assert_same(F.pil_to_tensor(F.to_pil_image(image)), image)
        assert_same(F.to_image(image.permute(1, 2, 0).numpy()), image)
        assert_same(F.to_tensor(pil(image)), F.to_tensor(image))
    assert F.to_tensor(pil(IMAGES[2]).convert("1")).unique().tolist() == [0, 1]


@pytest.mark.parametrize("mode", ["I", "F"])
def test_a_table_of_levels_refuses_a_deep_pil_image(mode):
    for function, argument in [(F.posterize, 3), (F.solarize, 100), (F.adjust_gamma, 0.5)]:
        with pytest.raises(SampleTypeError, match=f"of 8 bits, not {mode}"):
            function(pil(textured()).convert(mode), argument)
