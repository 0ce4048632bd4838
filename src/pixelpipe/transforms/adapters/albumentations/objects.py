"""How Albumentations moves and drops boxes and keypoints, for the objects of a whole chunk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixelpipe.fields import TO_ORIGINAL
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.mirroring import mirror_keypoints
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Floats, Ints, Mask

_TINY = 1e-7  # Albumentations' allowance in comparing areas and sides


class Rules(NamedTuple):
    """What a pipeline's `bbox_params` and `keypoint_params` say of dropping objects, and of when."""

    min_area: float = 0.0
    min_visibility: float = 0.0
    min_width: float = 0.0
    min_height: float = 0.0
    max_ratio: float | None = None
    boxes_each_step: bool = True
    drops_points: bool = True
    points_each_step: bool = True


class TrackedObjects:
    """Moves and drops the objects of the samples in `annotations.mask`. `finish` writes them to `annotations`.

    A size is (heights, widths). Boxes are held as shares of the image, and rounded to float32 where Albumentations
    rounds them, since that decides a box that is right at a limit. A lost keypoint is NaN, and stays so from one part
    of a pipeline to the next.
    """

    def __init__(self, annotations: BatchAnnotations, rules: Rules, size: Sequence[Ints], is_first: bool) -> None:
        self._annotations, self._rules = annotations, rules
        self._owners = np.repeat(np.arange(len(annotations.counts)), annotations.counts)
        self._mirrored = np.zeros(len(annotations.counts), np.bool_)
        self._unchecked = True
        self._is_single = True  # until their first check, Albumentations has the boxes as float32
        self._boxes: Floats | None = None  # 4×M
        self._points: Floats | None = None  # 2×M×K
        if annotations.boxes:
            edges = np.array(annotations.read(annotations.boxes[0]), np.float64) / self._sides(size)
            self._boxes = edges = C.single(edges.clip(0, 1) if is_first else edges)
            self._kept = annotations.kept & (edges[2] > edges[0]) & (edges[3] > edges[1])
        if annotations.keypoints:
            columns = annotations.read(annotations.keypoints[0])
            self._points = np.array(columns[:2], np.float64)
            if is_first:
                self._lose(~self._inside(size) | (columns[2] == 0 if len(columns) > 2 else False))

    def move(
        self,
        size: Sequence[Ints],
        new_size: Sequence[Column],
        edges: list[Column],
        joints: list[Column],
        as_ellipses: bool = False,
    ) -> None:
        """`edges` and `joints` are the forward matrices for boxes and for keypoints."""
        if self._boxes is not None:
            matrix = [self._per_object(term) for term in edges]
            moved = (_around_ellipses if as_ellipses else layout.moved_boxes)(list(self._pixels(size)), matrix)
            self._put_boxes(np.array(moved) / self._sides(new_size))
        self._is_single = False
        self._move_others(edges, joints)

    def crop(self, size: Sequence[Ints], top: Column, left: Column, new_size: Sequence[Column]) -> None:
        if self._boxes is not None:
            self._put_boxes(C.single(self._boxes))
        shift = layout.scale_and_shift(1, -left, 1, -top)
        self.move(size, new_size, shift, shift)

    def resize(self, size: Sequence[Ints], new_size: Sequence[Column], factor: Column | None) -> None:
        """Keypoints are scaled by `factor`, if there is one that the new size was rounded from."""
        edges = layout.scale_and_shift(new_size[1] / size[1], 0, new_size[0] / size[0], 0)
        self._move_others(edges, edges if factor is None else layout.scale_and_shift(factor, 0, factor, 0))

    def flip(self, size: Sequence[Ints], horizontal: bool) -> None:
        if (boxes := self._boxes) is not None:
            x1, y1, x2, y2 = boxes
            flipped = np.array([1 - x2, y1, 1 - x1, y2] if horizontal else [x1, 1 - y2, x2, 1 - y1])
            self._put_boxes(C.single(flipped) if self._is_single else flipped)
        edges, joints = (
            layout.scale_and_shift(-1, size[1] - end, 1, 0)
            if horizontal
            else layout.scale_and_shift(1, 0, -1, size[0] - end)
            for end in (0, 1)
        )
        self._move_others(edges, joints, mirrors=True)

    def transpose(self) -> None:
        if self._boxes is not None:
            self._put_boxes(self._boxes[[1, 0, 3, 2]])
        self._move_others([0, 1, 0, 1, 0, 0], [0, 1, 0, 1, 0, 0], mirrors=True)

    def drop_outside(self) -> None:
        """Drops the boxes that lie wholly outside the image."""
        if self._boxes is not None:
            self._kept &= ((self._boxes[2:] > 0) & (self._boxes[:2] < 1)).all(0) | ~self._chosen()

    def check(self, size: Sequence[Ints], is_final: bool) -> None:
        """Clips the boxes and drops objects by the rules, as Albumentations does after each step and at the end."""
        rules = self._rules
        if not self._unchecked:
            return
        is_settled = self._annotations.mask is None and rules.boxes_each_step and rules.points_each_step
        if self._boxes is not None and (is_final or rules.boxes_each_step):
            whole = self._pixels(size)
            self._put_boxes(self._boxes.clip(0, 1))
            x1, y1, x2, y2 = self._pixels(size)
            width, height = x2 - x1, y2 - y1
            area, whole_area = width * height, (whole[2] - whole[0]) * (whole[3] - whole[1])
            # A box that is clipped to nothing lasts until the next check, and a warp before that makes it a box again.
            sound = ((area if is_final else whole_area) >= _TINY) & (area >= rules.min_area - _TINY)
            sound &= area / (whole_area + _TINY) >= rules.min_visibility
            sound &= (width >= rules.min_width - _TINY) & (height >= rules.min_height - _TINY)
            if rules.max_ratio is not None:
                sound &= np.maximum(width / (height + _TINY), height / (width + _TINY)) <= rules.max_ratio
            self._kept &= sound | ~self._chosen()
            self._is_single = False
            is_settled &= not np.count_nonzero(self._kept & (area < _TINY))
        if self._points is not None and rules.drops_points and (is_final or rules.points_each_step):
            self._lose(~self._inside(size))
        self._unchecked = not is_settled

    def cover(self, size: Sequence[Ints], tops: Floats, lefts: Floats, bottoms: Floats, rights: Floats) -> None:
        """Drops what holes hide, and shrinks each box to what shows of it. Their edges are holes × samples."""
        holes = np.array([lefts, tops, rights, bottoms])
        if self._points is not None and self._rules.drops_points:
            x, y = self._points
            edges = holes[:, :, self._owners].reshape(*holes.shape[:2], -1, *[1] * (x.ndim - 1))
            self._lose(((x >= edges[0]) & (y >= edges[1]) & (x < edges[2]) & (y < edges[3])).any(0))
        if self._boxes is not None:
            boxes, active = np.trunc(self._pixels(size)), self._kept & self._chosen()
            for row in np.unique(self._owners[active]).tolist():
                own = np.flatnonzero(active & (self._owners == row))
                whole = (boxes[2, own] - boxes[0, own]) * (boxes[3, own] - boxes[1, own])
                boxes[:, own], area = _uncovered(boxes[:, own], holes[..., row])
                self._kept[own] = (
                    (area > 0) & (area >= self._rules.min_area) & (area / whole >= self._rules.min_visibility)
                )
            self._put_boxes(boxes / self._sides(size))
            self._unchecked = True

    def boxes_by_sample(self) -> list[Floats]:
        """Each sample's boxes that are left, as 4×M shares of its image."""
        counts = self._annotations.counts
        if self._boxes is None:
            return [np.zeros((4, 0))] * len(counts)
        ends = np.cumsum(np.bincount(self._owners[self._kept], minlength=len(counts))).tolist()
        boxes = self._boxes[:, self._kept]
        return [boxes[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def finish(self, size: Sequence[Ints], is_last: bool) -> None:
        """After the last part, a keypoint that is lost or outside goes to (0, 0) with visibility 0."""
        annotations = self._annotations
        if self._boxes is not None:
            annotations.write(annotations.boxes[0], list(self._pixels(size).astype(np.float32)))
            annotations.keep(self._kept)
        if self._points is not None:
            name, outer = annotations.keypoints[0], annotations.mask
            columns = [*self._points.astype(np.float32), *annotations.read(name)[2:]]
            inside = self._inside(size)
            annotations.write(name, [np.where(inside, column, 0) for column in columns] if is_last else columns)
            if np.count_nonzero(self._mirrored):
                annotations.mask = self._mirrored
                mirror_keypoints(annotations)
                annotations.mask = outer

    def _move_others(self, edges: list[Column], joints: list[Column], mirrors: bool = False) -> None:
        annotations, self._unchecked = self._annotations, True
        if self._points is not None:
            moved = layout.project(self._points[0], self._points[1], [self._per_point(term) for term in joints])
            self._points = np.where(self._per_point(self._chosen_rows()), moved, self._points)
            self._mirrored ^= self._chosen_rows() & mirrors
        if annotations.has_to_original:
            back = annotations.broadcast(layout.inverse(edges), TO_ORIGINAL)
            annotations.write(TO_ORIGINAL, layout.composed(annotations.read(TO_ORIGINAL), back))

    def _chosen_rows(self) -> Mask:
        mask = self._annotations.mask
        return np.ones(len(self._mirrored), np.bool_) if mask is None else mask

    def _chosen(self) -> Mask:
        return self._chosen_rows()[self._owners]

    def _per_object(self, value: Column) -> Column:
        return value[self._owners] if getattr(value, "ndim", 0) else value

    def _per_point(self, value: Column) -> Column:
        assert self._points is not None
        value = self._per_object(value)
        return value.reshape(-1, *[1] * (self._points.ndim - 2)) if getattr(value, "ndim", 0) else value

    def _sides(self, size: Sequence[Column]) -> Floats:
        sides = np.empty((4, len(self._owners)))
        sides[1::2], sides[::2] = map(self._per_object, size)
        return sides

    def _pixels(self, size: Sequence[Ints]) -> Floats:
        assert self._boxes is not None
        return self._boxes * self._sides(size)

    def _put_boxes(self, boxes: Floats) -> None:
        assert self._boxes is not None
        self._boxes = boxes if self._annotations.mask is None else np.where(self._chosen(), boxes, self._boxes)

    def _inside(self, size: Sequence[Ints]) -> Mask:
        assert self._points is not None
        x, y = self._points
        inside: Mask = (x >= 0) & (y >= 0) & (x < self._per_point(size[1])) & (y < self._per_point(size[0]))
        return inside

    def _lose(self, points: Mask) -> None:
        assert self._points is not None
        self._points = np.where(points & self._per_point(self._chosen_rows()), np.nan, self._points)


def _around_ellipses(edges: list[Column], matrix: list[Column]) -> list[Column]:
    """The upright boxes around the ellipses in these, once moved. Albumentations has a point at each whole degree."""
    x1, y1, x2, y2 = edges
    middles, reaches = layout.project((x1 + x2) / 2, (y1 + y2) / 2, matrix), []
    for across, down in (matrix[:2], matrix[3:5]):
        across, down = across * (x2 - x1) / 2, down * (y2 - y1) / 2
        farthest = np.degrees(np.arctan2(across, down))
        reaches.append(np.hypot(across, down) * np.cos(np.radians(farthest - np.rint(farthest))))
    return [middles[axis] + sign * reaches[axis] for sign in (-1, 1) for axis in (0, 1)]


def _uncovered(boxes: Floats, holes: Floats) -> tuple[Floats, Floats]:
    """The box around what shows of each of one sample's boxes, and how much shows. The holes' edges cut the image into
    cells, each of which is wholly hidden or not at all."""
    starts, ends, covers = [], [], []
    for axis in (0, 1):
        cuts = np.sort(holes[axis::2], axis=None)
        low, high = np.append(-np.inf, cuts), np.append(cuts, np.inf)
        starts.append(np.maximum(low, boxes[axis, :, None]))  # boxes × cells
        ends.append(np.minimum(high, boxes[axis + 2, :, None]))
        covers.append((low >= holes[axis, :, None]) & (high <= holes[axis + 2, :, None]))  # holes × cells
    shows = ~(covers[0].T @ covers[1])
    widths, heights = (np.maximum(end - start, 0) for start, end in zip(starts, ends, strict=True))
    areas = [widths * (heights @ shows.T), heights * (widths @ shows)]  # of each column of cells, and of each row
    firsts = [np.where(area > 0, start, np.inf).min(1) for area, start in zip(areas, starts, strict=True)]
    lasts = [np.where(area > 0, end, -np.inf).max(1) for area, end in zip(areas, ends, strict=True)]
    return np.array([*firsts, *lasts]), areas[0].sum(1)
