"""Hugging Face's image processors against their counterparts. They are built here, so nothing is downloaded."""

import pytest
import torch
import transformers
from PIL import Image

from pixelpipe import transforms as T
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
