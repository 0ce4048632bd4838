"""Transforms that look at boxes and keypoints. An object that is dropped takes all its per-object fields with it."""

from collections.abc import Sequence
from typing import ClassVar

from pixelpipe.fields import kind_of
from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform, Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.scripting import Column


class _Lookup:
    """A stand-in for the argument of a `labels_getter`, which records the last name that it is indexed by."""

    __iter__ = None

    def __init__(self, name: str = "") -> None:
        self.name = name

    def __getitem__(self, key: object) -> "_Lookup":
        return _Lookup(key if isinstance(key, str) else "")


def _picked_fields(labels_getter: object) -> str:
    """Finds the fields that a function picks, less those that have a kind by their names.

    They are the lines of one text, since TorchScript cannot type an empty list.
    """
    if not callable(labels_getter):
        return ""
    try:
        picked = labels_getter(_Lookup())
        names = [one.name for one in (picked if isinstance(picked, (tuple, list)) else [picked]) if one is not None]
    except Exception as error:
        raise ValueError(
            "labels_getter does more than look fields up, so it is not known which it picks: leave it out, and "
            "declare those fields as 'object'. Every per-object field follows its object"
        ) from error
    return "\n".join(name for name in names if name and kind_of(name, {}) == "value")


def _as_objects(names: str) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for name in names.splitlines():
        kinds[name] = "object"
    return kinds


class ClampBoundingBoxes(Transform):
    """Cuts boxes down to the image. For upright boxes the modes "soft" and "hard" are the same."""

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        super().__init__()
        self.clamping_mode = arguments.choice("clamping_mode", clamping_mode, ("auto", "soft", "hard", None))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        if self.clamping_mode is not None:  # noqa: SIM102 (TorchScript must skip the comparison for None)
            if self.clamping_mode != "auto" or canvas.annotations.clamps:
                canvas.annotations.clamp_boxes(canvas.size())


class SetClampingMode(Transform):
    """With None, the transforms that follow in the same call let boxes reach beyond the image."""

    def __init__(self, clamping_mode: str | None) -> None:
        super().__init__()
        self.clamping_mode = arguments.choice("clamping_mode", clamping_mode, ("soft", "hard", None))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.set_clamping(self.clamping_mode is not None)


class ClampKeyPoints(Transform):
    """Moves keypoints outside the image to its nearest pixel."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.annotations.clamp_keypoints(canvas.size())


class SanitizeBoundingBoxes(Transform):
    """Cuts boxes down to the image, and drops the objects whose boxes are then too small.

    A box needs sides of `min_size` pixels and an area of `min_area`. With `min_visibility=0.3`, it is also dropped if
    the crops and warps before it in the same call have left less than 30% of its area. After `SetClampingMode(None)`
    a box that reaches beyond the image is dropped.
    """

    _added: ClassVar[dict[str, object]] = {"min_visibility": 0.0, "object_fields": ""}

    def __init__(
        self,
        min_size: float = 1.0,
        min_area: float = 1.0,
        labels_getter: object = "default",
        min_visibility: float = 0.0,
    ) -> None:
        super().__init__()
        self.min_size = arguments.number("min_size", min_size, 1)
        self.min_area = arguments.number("min_area", min_area, 1)
        self.min_visibility = arguments.number("min_visibility", min_visibility, 0, 1)
        self.object_fields = _picked_fields(labels_getter)

    def _declared(self) -> dict[str, str]:
        kinds = _as_objects(self.object_fields)
        if self.min_visibility > 0:
            kinds["__visible__"] = "object"
        return kinds

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.annotations.sanitize_boxes(canvas.size(), self.min_size, self.min_area, self.min_visibility)


class SanitizeKeyPoints(Transform):
    """Drops the objects that have a keypoint outside the image. Joints that were never labelled do not count."""

    _added: ClassVar[dict[str, object]] = {"object_fields": ""}

    def __init__(self, labels_getter: object = None) -> None:
        super().__init__()
        self.object_fields = _picked_fields(labels_getter)

    def _declared(self) -> dict[str, str]:
        return _as_objects(self.object_fields)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.annotations.sanitize_keypoints(canvas.size())


def _centers_within(boxes: Column, top: Column, left: Column, bottom: Column, right: Column) -> Column:
    x, y = (boxes[0] + boxes[2]) / 2, (boxes[1] + boxes[3]) / 2
    return (left < x) & (x < right) & (top < y) & (y < bottom)


class RandomIoUCrop(RandomTransform):
    """SSD's crop: one that overlaps some box by an IoU drawn from `sampler_options`, where 1 means no crop.

    Objects whose centres fall outside it are dropped. A sample with no boxes is left as it is.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__()
        self.min_scale, self.max_scale = arguments.bounds("(min_scale, max_scale)", (min_scale, max_scale), 0, 1)
        ratios = arguments.bounds("(min_aspect_ratio, max_aspect_ratio)", (min_aspect_ratio, max_aspect_ratio), 0)
        self.min_aspect_ratio, self.max_aspect_ratio = ratios
        options = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0) if sampler_options is None else sampler_options
        self.sampler_options = arguments.floats("sampler_options", options, low=0)
        self.trials = arguments.integer("trials", trials, 1)

    def _first_good_trial(self, key: Column, boxes: Column, rows: float, columns: float, overlap: float) -> list[float]:
        """Top, left, bottom and right of the first trial that is good enough, or nothing."""
        tall, wide, y, x = list(draws.block(key, 1, 4 * self.trials).reshape(4, -1, 1))
        scale = [self.min_scale, self.max_scale]
        height, width = C.floor(draws.between(tall, scale) * rows), C.floor(draws.between(wide, scale) * columns)
        top, left = draws.below(y, rows - height), draws.below(x, columns - width)
        bottom, right = top + height, left + width
        # From here on, trials × boxes.
        shared = C.maximum(C.minimum(right, boxes[2]) - C.maximum(left, boxes[0]), 0)
        shared = C.maximum(C.minimum(bottom, boxes[3]) - C.maximum(top, boxes[1]), 0) * shared
        union = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1]) + height * width - shared
        shaped = (width >= height * self.min_aspect_ratio) & (width <= height * self.max_aspect_ratio)
        good = (shaped & _centers_within(boxes, top, left, bottom, right) & (shared >= union * overlap)).any(1)
        found: list[float] = []
        return [C.to_float(edge[good][0]) for edge in [top, left, bottom, right]] if C.any_of(good) else found

    def _choose(self, key: Column, boxes: Column, rows: float, columns: float) -> list[float]:
        """Top, left, bottom and right of one sample's crop, or zeros for none."""
        # Bounded, since without an option of 1 some samples have no acceptable crop.
        for attempt in range(64 if boxes.shape[1] > 0 else 0):
            attempt_key = draws.child(key, attempt)
            overlap = self.sampler_options[int(C.to_float(draws.uniform(attempt_key)) * len(self.sampler_options))]
            if overlap >= 1:
                break
            window = self._first_good_trial(attempt_key, boxes, rows, columns, overlap)
            if len(window) > 0:
                return window
        return [0.0, 0.0, 0.0, 0.0]

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        heights, widths, boxes = C.to_list(rows), C.to_list(columns), canvas.annotations.boxes_by_sample()
        windows = [self._choose(key, boxes[i], heights[i], widths[i]) for i, key in enumerate(draws.split(keys))]
        top, left, bottom, right = [C.from_list([window[edge] for window in windows]) for edge in range(4)]
        if canvas.begin(bottom > 0):
            kept = [_centers_within(boxes[i], top[i], left[i], bottom[i], right[i]) for i in range(len(boxes))]
            canvas.annotations.keep_by_sample(kept)
            canvas.crop(top, left, bottom - top, right - left)
            canvas.end()
