"""Boxes by themselves, of shape ...×4."""

import torch
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms import layout
from pixelpipe.transforms.scripting import Name


def _format_name(box_format: Name) -> str:
    name = box_format if isinstance(box_format, str) else str(getattr(box_format, "value", box_format))
    if name.upper() not in ["XYXY", "XYWH", "CXCYWH"]:
        raise ValueError(f"the box format is {name}, but must be XYXY, XYWH or CXCYWH")
    return name.upper()


def convert_bounding_box_format(inpt: Tensor, old_format: Name, new_format: Name, inplace: bool = False) -> Tensor:
    """Converts boxes between "XYXY" (two corners), "XYWH" (corner and size) and "CXCYWH" (centre and size).

    Integers become floats where a centre is involved, since it may lie between two.
    """
    old, new = _format_name(old_format), _format_name(new_format)
    if inpt.dim() == 0 or inpt.shape[-1] != 4:
        raise TransformError(f"boxes must be N×4, but their shape is {list(inpt.shape)}")
    if old == new:
        return inpt
    start, rest = inpt[..., :2], inpt[..., 2:]
    size = rest - start if old == "XYXY" else rest
    start = start - size / 2 if old == "CXCYWH" else start
    boxes = torch.cat([start + size / 2 if new == "CXCYWH" else start, start + size if new == "XYXY" else size], -1)
    return inpt.copy_(boxes) if inplace and boxes.dtype == inpt.dtype else boxes


def clamp_bounding_boxes(inpt: Tensor, format: Name, canvas_size: tuple[int, int]) -> Tensor:
    """Cuts boxes down to an image of (height, width)."""
    edges = list(convert_bounding_box_format(inpt, format, "XYXY").unbind(-1))
    boxes = torch.stack(layout.clamped_boxes(edges, canvas_size[0], canvas_size[1]), -1)
    return convert_bounding_box_format(boxes, "XYXY", format)


def sanitize_bounding_boxes(
    bounding_boxes: Tensor, format: Name, canvas_size: tuple[int, int], min_size: float = 1.0, min_area: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Returns the boxes that are large enough and lie within the image, and the mask that picks them."""
    edges = list(convert_bounding_box_format(bounding_boxes, format, "XYXY").unbind(-1))
    keep = layout.valid_boxes(edges, float(canvas_size[0]), float(canvas_size[1]), min_size, min_area)
    return bounding_boxes[keep], keep
