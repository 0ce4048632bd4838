"""How boxes, keypoints and `to_original` follow an image. This is the only place that says so.

The geometry works on columns of coordinates. Here they are the tensors of one sample. The fused path overrides the
methods from `read` on, so that the same arithmetic, in the same precision, moves a whole chunk's in NumPy.
"""

import torch
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.fields import is_per_object, kind_of, of_kind
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.sampling import displace
from pixelpipe.transforms.scripting import Column, is_scripting

# A hidden per-object field: the share of each box that no crop has cut away. Scripted code has to spell it out.
VISIBLE = "__visible__"


def shape_message(name: str, kind: str, shape: list[int]) -> str:
    """Why a field of this shape cannot be boxes or keypoints, or nothing if it can."""
    if kind == "boxes" and (len(shape) != 2 or shape[1] != 4):
        return f"{name} must be N×4, as XYXY in pixels, but their shape is {shape}"
    if kind == "keypoints" and (len(shape) < 2 or shape[-1] not in [2, 3]):
        return f"{name} must be N×K×3 (x, y, visibility), but their shape is {shape}"
    return ""


def count_message(name: str, count: int, objects: int) -> str:
    return f"{name} has {count} entries for {objects} objects: a per-object field needs one for each"


def has_entries(values: Tensor) -> bool:
    """False for a scalar, which is never per-object."""
    if isinstance(values, Tensor):
        return values.dim() > 0
    return isinstance(values, (list, tuple)) or getattr(values, "ndim", 0) > 0


def is_object_field(name: str, values: Tensor, declared: dict[str, str]) -> bool:
    """Whether a field has an entry for each object. In eager code its name and values may be of any type."""
    return isinstance(name, str) and is_per_object(kind_of(name, declared)) and has_entries(values)


def _inside(x: Column, y: Column, size: list[float]) -> Column:
    return (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])


def _area(edges: list[Column]) -> Column:
    return (edges[2] - edges[0]) * (edges[3] - edges[1])


class SampleAnnotations:
    """Moves the annotations among `fields`, and never changes a tensor in place. A size is [height, width]."""

    def __init__(self, fields: dict[str, Tensor], declared: dict[str, str]) -> None:
        names = list(fields.keys())
        self.fields = fields
        self.declared = declared
        self.boxes = of_kind("boxes", names, declared)
        self.keypoints = of_kind("keypoints", names, declared)
        self.has_to_original = "to_original" in fields
        self.clamps = True
        if "__visible__" in declared and len(self.boxes) > 0 and "__visible__" not in fields:
            self.write("__visible__", [self.read(self.boxes[0])[0] * 0 + 1])

    def any(self) -> bool:
        return self.has_to_original or len(self.boxes) + len(self.keypoints) > 0

    def shift(self, size: list[Column], right: Column, down: Column, new_size: list[Column]) -> None:
        """For a crop or a margin."""
        forward = layout.scale_and_shift(1, right, 1, down)
        self._move(size, forward, forward, new_size, True)

    def resize(self, size: list[Column], new_size: list[Column]) -> None:
        forward = layout.scale_and_shift(new_size[1] / size[1], 0, new_size[0] / size[0], 0)
        self._move(size, forward, forward, new_size, False)

    def flip(self, size: list[Column], horizontal: bool) -> None:
        # A box's edges lie between pixels, but a keypoint names one.
        if horizontal:
            edges, joints = layout.scale_and_shift(-1, size[1], 1, 0), layout.scale_and_shift(-1, size[1] - 1, 1, 0)
        else:
            edges, joints = layout.scale_and_shift(1, 0, -1, size[0]), layout.scale_and_shift(1, 0, -1, size[0] - 1)
        self._move(size, edges, joints, size, False)

    def transpose(self, size: list[Column]) -> None:
        forward = [C.column(value) for value in [0, 1, 0, 1, 0, 0]]
        self._move(size, forward, forward, [size[1], size[0]], False)

    def warp(self, size: list[Column], matrix: list[Column], new_size: list[Column]) -> None:
        forward = layout.inverse(matrix)
        self._move(size, forward, forward, new_size, True)

    def elastic(self, size: list[Column], displacement: Tensor) -> None:
        for name in self.boxes:
            x1, y1, x2, y2 = [edge[:, None].expand(-1, 33) for edge in self.read(name)]
            along = torch.linspace(0, 1, 33, device=x1.device)
            x, y = torch.lerp(x1, x2, along), torch.lerp(y1, y2, along)
            x, y = displace(torch.cat([x, x, x1, x2], 1), torch.cat([y1, y2, y, y], 1), displacement)
            self.write(name, [x.amin(1), y.amin(1), x.amax(1), y.amax(1)])
        if self.clamps:
            self.clamp_boxes(size)
        for name in self.keypoints:
            points = self.read(name)
            x, y = displace(points[0], points[1], displacement)
            self._put_keypoints(name, size, x, y, size, True)

    def swap_keypoints(self, pairs: list[list[int]]) -> None:
        highest = max([max(pair) for pair in pairs])
        for name in self.keypoints:
            points = self.read(name)
            shape = list(points[0].shape)
            if len(shape) == 2 and shape[1] > highest:
                order = list(range(shape[1]))
                for pair in pairs:
                    order[pair[0]], order[pair[1]] = pair[1], pair[0]
                self.write(name, [part[:, order] for part in points])
            elif shape[0] > 0:
                self.fail(f"keypoint_pairs names joint {highest}, so {name} must be N×K×3 with K above that")

    def clamp_boxes(self, size: list[Column]) -> None:
        for name in self.boxes:
            edges = self.read(name)
            height, width = self.broadcast(size, name)
            clamped = layout.clamped_boxes(edges, height, width)
            self.write(name, clamped)
            if name == self.boxes[0] and "__visible__" in self.fields:
                share = _area(clamped) / C.maximum(_area(edges), 1e-12)
                self.write("__visible__", [self.read("__visible__")[0] * share])

    def clamp_keypoints(self, size: list[Column]) -> None:
        for name in self.keypoints:
            points = self.read(name)
            height, width = self.broadcast(size, name)
            points[0] = C.minimum(C.maximum(points[0], 0), width - 1)
            points[1] = C.minimum(C.maximum(points[1], 0), height - 1)
            self.write(name, points)

    def sanitize_boxes(self, size: list[Column], min_size: float, min_area: float, min_visibility: float) -> None:
        if self.clamps:  # labelling tools let a box overhang by a pixel or two, and its object is no less real
            self.clamp_boxes(size)
        for name in self.boxes[:1]:
            height, width = self.broadcast(size, name)
            valid = layout.valid_boxes(self.read(name), height, width, min_size, min_area)
            if min_visibility > 0:
                valid = valid & (self.read("__visible__")[0] >= min_visibility)
            self.keep(valid)

    def sanitize_keypoints(self, size: list[Column]) -> None:
        for name in self.keypoints[:1]:
            points = self.read(name)
            inside = _inside(points[0], points[1], self.broadcast(size, name))
            for _ in range(len(inside.shape) - 1):
                inside = inside.all(-1)
            self.keep(inside)

    def _move(
        self, size: list[Column], edges: list[Column], joints: list[Column], new_size: list[Column], cuts: bool
    ) -> None:
        """`edges` and `joints` are the forward matrices for boxes and keypoints. A step that `cuts` may lose some."""
        for name in self.boxes:
            self.write(name, layout.moved_boxes(self.read(name), self.broadcast(edges, name)))
        if cuts and self.clamps:
            self.clamp_boxes(new_size)
        for name in self.keypoints:
            points = self.read(name)
            x, y = layout.project(points[0], points[1], self.broadcast(joints, name))
            self._put_keypoints(name, size, x, y, new_size, cuts)
        if self.has_to_original:
            back = self.broadcast(layout.inverse(edges), "to_original")
            self.write("to_original", layout.composed(self.read("to_original"), back))

    def _put_keypoints(
        self, name: str, size: list[Column], x: Column, y: Column, new_size: list[Column], cuts: bool
    ) -> None:
        """Puts keypoints at (x, y). One that a cut leaves outside gets visibility 0.

        One that had visibility 0 already is unlabelled. It goes to (0, 0) rather than outside, and stays there, so
        that `sanitize_keypoints` never takes it for a lost one.
        """
        points = self.read(name)
        if len(points) == 2:
            self.write(name, [x, y])
        else:
            inside = _inside(x, y, self.broadcast(new_size, name))
            unlabelled = (points[2] == 0) & _inside(points[0], points[1], self.broadcast(size, name))
            placed = ~unlabelled | (inside & ((points[0] != 0) | (points[1] != 0)))
            self.write(name, [x * placed, y * placed, points[2] * inside if cuts else points[2]])

    def read(self, name: str) -> list[Column]:
        """A field's coordinates, as one float32 column for each."""
        values, kind = self.fields[name], kind_of(name, self.declared)
        if name == "to_original":
            values = values.flatten(-2)
        elif kind == "boxes" and values.numel() == 0:
            values = values.reshape(0, 4)
        fault = shape_message(name, kind, list(values.shape))
        if fault != "":
            self.fail(fault)
        return list(values.float().unbind(-1))

    def write(self, name: str, parts: list[Column]) -> None:
        values = torch.stack(parts, -1)
        self.fields[name] = torch.unflatten(values, -1, [3, 3]) if name == "to_original" else values

    def broadcast(self, values: list[Column], name: str) -> list[float]:
        """Each sample's `values`, in the form that lines up with the columns of a field."""
        return C.to_floats(values)

    def fail(self, message: str) -> None:
        raise TransformError(message)

    def keep(self, mask: Column) -> None:
        """Keeps only the objects of `mask`, in every per-object field."""
        rows = mask.nonzero()[:, 0]
        for name in list(self.fields.keys()):
            values = self.fields[name]
            if is_object_field(name, values, self.declared):
                if len(values) != len(mask):
                    self.fail(count_message(name, len(values), len(mask)))
                self.fields[name] = pick(values, rows)

    def boxes_by_sample(self) -> list[Column]:
        """Each sample's boxes, as float64 of shape 4×M."""
        edges = torch.stack(self.read(self.boxes[0])).detach().cpu() if len(self.boxes) > 0 else torch.zeros(4, 0)
        return [edges.double() if is_scripting() else edges.double().numpy()]

    def keep_by_sample(self, masks: list[Column]) -> None:
        """Drops objects: `masks` are for the entries of `boxes_by_sample()`."""
        if len(self.boxes) > 0:
            self.keep(torch.as_tensor(masks[0]))


def pick(values: Tensor, rows: Tensor) -> Tensor:
    """These rows of a tensor or, in eager code, of an array or a list."""
    if isinstance(values, Tensor):
        return values[rows.to(values.device)]
    return [values[row] for row in rows.tolist()] if isinstance(values, (list, tuple)) else values[rows.tolist()]
