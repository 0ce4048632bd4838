"""Hugging Face's image processors against their counterparts. They are built here, so nothing is downloaded."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import one_image
from tests.adapters.support import fused, gap
from tests.image.support import textured, to_pil
from tests.samples import MEAN, STD

SQUARE, EDGE = {"height": 32, "width": 32}, {"shortest_edge": 32}
PROCESSORS = [
    ("ViT", {"size": {"height": 24, "width": 40}}),
    ("ViT", {"size": SQUARE, "resample": 0, "do_normalize": False}),
    ("ViT", {"size": SQUARE, "rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 1.0}),
    ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
    ("DeiT", {"size": {"height": 35, "width": 29}, "crop_size": SQUARE}),
    ("CLIP", {"size": EDGE, "crop_size": SQUARE}),
    ("Siglip", {"size": SQUARE}),
    ("Bit", {"size": {"shortest_edge": 35}, "crop_size": SQUARE, "image_mean": MEAN, "image_std": STD}),  # DINOv2's
    ("ConvNext", {"size": EDGE, "crop_pct": 0.9}),
    ("ConvNext", {"size": {"shortest_edge": 384}}),
    ("Detr", {"size": {"shortest_edge": 32, "longest_edge": 42}}),  # the longer side limits one of the two images
]


@pytest.mark.parametrize("variant", ["", "Pil"])
@pytest.mark.parametrize(("model", "settings"), PROCESSORS)
def test_a_processor_gives_its_own_pixel_values(model, settings, variant):
    processor = getattr(transformers, f"{model}ImageProcessor{variant}")(**settings)
    level = processor.rescale_factor if processor.do_rescale else 1
    level /= torch.tensor(processor.image_std).min() if processor.do_normalize else 1
    for pixels in (textured(45, 61), textured(56, 45)):  # margins of both parities
        theirs = processor(to_pil(pixels), return_tensors="pt").pixel_values[0]
        for ours in (*fused(processor, pixels), T.convert(processor)(to_pil(pixels))):
            assert ours.dtype == theirs.dtype
            if variant == "Pil" and processor.resample == Image.BICUBIC:  # docs/images.md bounds this by its mean
                assert gap(ours, theirs).mean() < 0.1 * level
            else:
                assert gap(ours, theirs).max() <= 1.001 * level


def test_a_processor_of_another_kind_is_named():
    with pytest.raises(TypeError, match="no counterpart of SamImageProcessor"):
        T.convert(transformers.SamImageProcessor())
    with pytest.raises(TypeError, match=r"ViTImageProcessor \(it pads"):
        T.convert(transformers.ViTImageProcessor(do_pad=True))
    processor = transformers.Qwen2VLImageProcessor()
    processor.size = {"min_pixels": 3136, "max_pixels": 9000}  # as in Transformers 4.47
    with pytest.raises(TypeError, match="not a shortest_edge and a longest_edge"):
        T.convert(processor)


QWEN = [
    {},
    {"min_pixels": 9000, "max_pixels": 20000, "patch_size": 16},
    {"min_pixels": 100, "max_pixels": 1500, "patch_size": 5, "merge_size": 3, "temporal_patch_size": 1},
    {"patch_size": 17, "merge_size": 1, "temporal_patch_size": 3, "do_normalize": False, "resample": 2},
]


@pytest.mark.parametrize("variant", ["", "Pil"])
@pytest.mark.parametrize("settings", QWEN)
def test_qwens_processor_gives_its_patches_and_their_grid(settings, variant):
    processor = getattr(transformers, f"Qwen2VLImageProcessor{variant}")(**settings)
    level = 1 / 255 / (min(processor.image_std) if processor.do_normalize else 1)
    for pixels in (textured(70, 99), textured(131, 42), textured(3, 211), textured(45, 61, 1)):
        theirs = processor(to_pil(pixels), return_tensors="pt")
        (ours,), alone = fused(processor, pixels), T.convert(processor)(to_pil(pixels))
        for result in (ours, alone):
            assert result.keys() == theirs.keys() and result["pixel_values"].dtype == torch.float32
            assert result["image_grid_thw"].equal(theirs["image_grid_thw"])
            errors = gap(result["pixel_values"], theirs["pixel_values"]) / level
            assert errors.mean() < 0.1 if variant == "Pil" and "resample" not in settings else errors.max() <= 1.001


def test_qwens_sizes_are_the_processors_at_any_size():
    sizes = np.exp(np.random.default_rng(0).uniform(2, 7.2, (2, 5000))).astype(np.int64)
    canvas = BatchCanvas.blank(one_image(3), *sizes)
    T.convert(transformers.Qwen2VLImageProcessor(max_pixels=200_000)).transforms[-2]._run(canvas, sizes[0])
    assert np.transpose(canvas.size()).tolist() == [
        list(smart_resize(*size, max_pixels=200_000)) for size in sizes.T.tolist()
    ]


def test_an_image_that_qwens_processor_refuses_is_a_bad_sample():
    images = [{"image": torch.from_numpy(textured(*size))} for size in [(56, 28), (1, 201), (30, 56)]]
    for settings, count in [({}, 2), ({"do_resize": False}, 1)]:
        pipe = pp.Pipe(images).transform(transformers.Qwen2VLImageProcessor(**settings))
        (batch,) = pp.Loader(pipe, 3, num_workers=0, on_error="skip")
        assert len(batch["image"]) == count
