"""The fields of one sample that follow its image. Each operation is told the size that the image has before it."""

import torch
from torch import Tensor

from pixelpipe.fields import is_object_field, is_spatial_field
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.tensor import geometry, resizing, warp


def check_boxes(shape: list[int]) -> None:
    if len(shape) != 2 or shape[1] != 4:
        raise ValueError(f"boxes must be N×4, as XYXY in pixels, but their shape is {shape}")


def check_count(name: str, count: int, objects: int) -> None:
    if count != objects:
        raise ValueError(f"{name} has {count} entries for {objects} objects: a per-object field needs one for each")


class Annotations:
    """Replaces the entries of `fields`, and never changes a tensor in place."""

    def __init__(self, fields: dict[str, Tensor]) -> None:
        self.fields = fields
        self.clamps = True

    def any_spatial(self) -> bool:
        found = False
        for name in self.fields:
            found = found or is_spatial_field(name)
        return found

    def refuse(self, who: str, fix: str) -> None:
        for name in self.fields:
            if is_spatial_field(name):
                raise ValueError(f"{who} cannot move the sample's {name} with its image: {fix}")

    def edges(self) -> list[Tensor]:
        boxes = self.fields["boxes"]
        if boxes.numel() == 0:
            boxes = boxes.reshape(0, 4)
        check_boxes(list(boxes.shape))
        return list(boxes.float().unbind(1))

    def keypoints(self) -> Tensor:
        points = self.fields["keypoints"]
        if points.dim() < 2 or points.shape[-1] not in [2, 3]:
            raise ValueError(f"keypoints must be N×K×3 (x, y, visibility), but their shape is {list(points.shape)}")
        return points.float()

    def maps(self, size: list[int]) -> list[str]:
        """The fields that hold a value for each pixel."""
        names: list[str] = []
        for name in ["masks", "segmentation"]:
            if name in self.fields:
                shape = list(self.fields[name].shape)
                if len(shape) > 0 and shape[0] == 0:
                    self.fields[name] = self.fields[name].reshape(0, size[0], size[1])
                elif shape[-2:] != size:
                    raise ValueError(f"{name} has shape {shape}, but must end in the image's height and width, {size}")
                names.append(name)
        return names

    def crop(self, size: list[int], top: int, left: int, height: int, width: int) -> None:
        for name in self.maps(size):
            self.fields[name] = geometry.crop(self.fields[name], top, left, height, width)
        self._move([1.0, 0.0, float(-left), 0.0, 1.0, float(-top)])
        self._confine(height, width)

    def resize(self, size: list[int], height: int, width: int, mode: str) -> None:
        for name in self.maps(size):
            nearest = mode if mode == "nearest-exact" else "nearest"
            self.fields[name] = resizing.resize(self.fields[name], height, width, nearest, False)
        self._move([width / size[1], 0.0, 0.0, 0.0, height / size[0], 0.0])

    def flip(self, size: list[int], horizontal: bool) -> None:
        for name in self.maps(size):
            self.fields[name] = self.fields[name].flip(-1 if horizontal else -2)
        # A box's edges lie between pixels, but a keypoint names one.
        height, width = float(size[0]), float(size[1])
        self._move_boxes([-1.0, 0.0, width, 0.0, 1.0, 0.0] if horizontal else [1.0, 0.0, 0.0, 0.0, -1.0, height])
        self._move_keypoints(
            [-1.0, 0.0, width - 1, 0.0, 1.0, 0.0] if horizontal else [1.0, 0.0, 0.0, 0.0, -1.0, height - 1]
        )

    def pad(self, size: list[int], margins: list[int], mode: str, fill: float) -> None:
        for name in self.maps(size):
            # A mirrored copy of an object has no box, so it gets no mask either.
            if name == "masks":
                self.fields[name] = geometry.pad(self.fields[name], margins, [0.0], "constant")
            else:
                self.fields[name] = geometry.pad(self.fields[name], margins, [fill], mode)
        self._move([1.0, 0.0, float(margins[0]), 0.0, 1.0, float(margins[1])])
        self._confine(size[0] + margins[1] + margins[3], size[1] + margins[0] + margins[2])

    def affine(self, size: list[int], matrix: list[float], height: int, width: int, fill: float) -> None:
        self._warp_maps(size, matrix, height, width, fill)
        self._move(layout.inverse(matrix))
        self._confine(height, width)

    def perspective(self, size: list[int], matrix: list[float], forward: list[float], fill: float) -> None:
        self._warp_maps(size, matrix, size[0], size[1], fill)
        if "boxes" in self.fields:
            x, y = self._outlines(2)
            x, y = warp.project(x, y, forward)
            self._enclose(x, y)
        self._move_keypoints(forward)
        self._confine(size[0], size[1])

    def elastic(self, size: list[int], displacement: Tensor, fill: float) -> None:
        for name in self.maps(size):
            ink = [0.0 if name == "masks" else fill]
            self.fields[name] = warp.elastic(self.fields[name], displacement, "nearest", ink)
        if "boxes" in self.fields:
            x, y = self._outlines(33)
            x, y = warp.displace(x, y, displacement)
            self._enclose(x, y)
        if "keypoints" in self.fields:
            points = self.keypoints()
            x, y = warp.displace(points[..., 0], points[..., 1], displacement)
            self.place_keypoints(x, y)
        self._confine(size[0], size[1])

    def clamp_boxes(self, height: int, width: int) -> None:
        if "boxes" in self.fields:
            self.fields["boxes"] = torch.stack(layout.clamped_boxes(self.edges(), height, width), 1)

    def place_keypoints(self, x: Tensor, y: Tensor) -> None:
        self.fields["keypoints"] = torch.cat([torch.stack([x, y], -1), self.keypoints()[..., 2:]], -1)

    def keypoints_inside(self, height: int, width: int) -> Tensor:
        points = self.keypoints()
        return (points[..., 0] >= 0) & (points[..., 0] < width) & (points[..., 1] >= 0) & (points[..., 1] < height)

    def cast_maps(self, size: list[int], dtype: torch.dtype) -> None:
        for name in self.maps(size):
            self.fields[name] = self.fields[name].to(dtype)

    def keep(self, mask: Tensor) -> None:
        """Drops the other objects from every per-object field."""
        for name in list(self.fields.keys()):
            if is_object_field(name):
                check_count(name, len(self.fields[name]), len(mask))
                self.fields[name] = pick(self.fields[name], mask)

    def _warp_maps(self, size: list[int], matrix: list[float], height: int, width: int, fill: float) -> None:
        for name in self.maps(size):
            ink = [0.0 if name == "masks" else fill]
            self.fields[name] = warp.warp(self.fields[name], matrix, height, width, "nearest", ink)

    def _move(self, forward: list[float]) -> None:
        self._move_boxes(forward)
        self._move_keypoints(forward)

    def _move_boxes(self, forward: list[float]) -> None:
        if "boxes" in self.fields:
            self.fields["boxes"] = torch.stack(layout.moved_boxes(self.edges(), forward), 1)

    def _move_keypoints(self, forward: list[float]) -> None:
        if "keypoints" in self.fields:
            points = self.keypoints()
            x, y = warp.project(points[..., 0], points[..., 1], forward)
            self.place_keypoints(x, y)

    def _outlines(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` points along each side of each box."""
        x1, y1, x2, y2 = [edge[:, None].expand(-1, count) for edge in self.edges()]
        along = torch.linspace(0, 1, count, device=x1.device)
        x, y = torch.lerp(x1, x2, along), torch.lerp(y1, y2, along)
        return torch.cat([x, x, x1, x2], 1), torch.cat([y1, y2, y, y], 1)

    def _enclose(self, x: Tensor, y: Tensor) -> None:
        self.fields["boxes"] = torch.stack([x.amin(1), y.amin(1), x.amax(1), y.amax(1)], 1)

    def _confine(self, height: int, width: int) -> None:
        """Cuts boxes down to the image, and marks the keypoints that left it as not visible."""
        if self.clamps:
            self.clamp_boxes(height, width)
        if "keypoints" in self.fields:
            points, inside = self.keypoints(), self.keypoints_inside(height, width)
            self.fields["keypoints"] = torch.cat([points[..., :2], points[..., 2:] * inside[..., None]], -1)


def pick(values: Tensor, mask: Tensor) -> Tensor:
    """The entries of a tensor, or in eager code of an array or a list, where `mask` holds."""
    if isinstance(values, Tensor):
        return values[mask.to(values.device)]
    rows = mask.nonzero()[:, 0].tolist()
    return [values[row] for row in rows] if isinstance(values, (list, tuple)) else values[rows]
