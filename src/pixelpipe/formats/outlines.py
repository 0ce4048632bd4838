"""The shapes of objects, as polygons or run lengths in flat arrays. `image.planes` draws them as masks."""

from __future__ import annotations

import json
from array import array
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.table import Table
from pixelpipe.types import Ints, Json

# One object's polygons, each as x, y, x, y... Or else the JSON of its run lengths, or of what could not be understood.
Outline: TypeAlias = "list[array[float]] | bytes"


@dataclass(frozen=True)
class Outlines:
    """Object i has the polygons from `polygon_starts[i]` to `polygon_starts[i + 1]`, and polygon j has the `points`
    from `point_starts[j]` to `point_starts[j + 1]`. Or its shape is JSON, in `text` from `text_starts[i]`."""

    polygon_starts: Ints
    point_starts: Ints
    points: NDArray[np.float64]  # P×2: x and y, in pixels
    text_starts: Ints
    text: NDArray[np.uint8]

    @staticmethod
    def of(objects: list[Outline]) -> Outlines:
        """It empties the list as it goes, so that the points are never in memory twice."""
        points, text = array("d"), bytearray()
        polygon_starts, point_starts, text_starts = array("q", [0]), array("q", [0]), array("q", [0])
        objects.reverse()
        while objects:
            if isinstance(outline := objects.pop(), bytes):
                text += outline
            else:
                for polygon in outline:
                    points += polygon
                    point_starts.append(len(points) // 2)
            polygon_starts.append(len(point_starts) - 1)
            text_starts.append(len(text))
        parts = (polygon_starts, point_starts, np.asarray(points).reshape(-1, 2), text_starts, text)
        return Outlines(*map(np.asarray, parts))

    def table(self) -> Table:
        return {name: values.ravel() for name, values in vars(self).items()}

    @staticmethod
    def from_table(table: Table) -> Outlines:
        points = table["points"].reshape(-1, 2)
        return Outlines(table["polygon_starts"], table["point_starts"], points, table["text_starts"], table["text"])

    def part(self, rows: range) -> Outlines:
        """Some objects, in arrays of their own."""
        polygons, text = (starts[rows.start : rows.stop + 1] for starts in (self.polygon_starts, self.text_starts))
        points = self.point_starts[polygons[0] : polygons[-1] + 1]
        own_points, own_text = np.array(self.points[points[0] : points[-1]]), np.array(self.text[text[0] : text[-1]])
        return Outlines(polygons - polygons[0], points - points[0], own_points, text - text[0], own_text)

    def shape(self, row: int, height: int, width: int) -> list[NDArray[np.float64]] | bytes | Ints:
        """One object as the native core draws it: polygons, COCO's string of run lengths, or the lengths."""
        if self.text_starts[row] == self.text_starts[row + 1]:
            starts = self.point_starts[self.polygon_starts[row] : self.polygon_starts[row + 1] + 1].tolist()
            return [self.points[start:end] for start, end in pairwise(starts)]
        segmentation = self.segmentation(row)
        try:
            if not isinstance(segmentation, dict):
                return [np.array(polygon) for polygon in _polygons(segmentation or [])]
            counts, size = segmentation["counts"], list(map(int, segmentation.get("size") or [height, width]))
            runs = counts.encode() if isinstance(counts, str) else np.array(counts, np.int64)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"an outline is neither polygons nor run lengths: {str(segmentation)[:100]}") from error
        if size != [height, width]:
            raise ValueError(f"a run-length mask has size {size}, but its image has height {height} and width {width}")
        return runs

    def segmentation(self, row: int) -> Json:
        """One object's shape, as COCO's JSON has it."""
        if text := self.text[self.text_starts[row] : self.text_starts[row + 1]].tobytes():
            return json.loads(text)
        starts = self.point_starts[self.polygon_starts[row] : self.polygon_starts[row + 1] + 1].tolist()
        return [self.points[start:end].ravel().tolist() for start, end in pairwise(starts)]


def outline_of(segmentation: Json) -> Outline:
    """What COCO's JSON holds for one object. A malformed one is an error only when its mask is drawn."""
    if isinstance(segmentation, list):
        with suppress(TypeError, OverflowError):
            polygons = [array("d", polygon) for polygon in segmentation]
            if all(len(polygon) >= 6 and len(polygon) % 2 == 0 for polygon in polygons):
                return polygons
        with suppress(TypeError, ValueError, OverflowError):
            return [array("d", polygon) for polygon in _polygons(segmentation)]
    return json.dumps(segmentation).encode()


def extent(outline: Outline) -> tuple[float, float, float, float] | None:
    """The left, top, right and bottom of an object, or None if it is empty or malformed."""
    if not isinstance(outline, bytes):
        xs, ys = ([value for polygon in outline for value in polygon[axis::2]] for axis in (0, 1))
        return (min(xs), min(ys), max(xs), max(ys)) if xs else None
    with suppress(TypeError, ValueError, KeyError, IndexError, OverflowError, ZeroDivisionError):
        segmentation = json.loads(outline)
        height, counts = int(segmentation["size"][0]), segmentation["counts"]
        edges = list(accumulate(_unpack_runs(counts) if isinstance(counts, str) else map(int, counts)))
        spans = [
            (divmod(a, height), divmod(b - 1, height)) for a, b in zip(edges[::2], edges[1::2], strict=False) if a < b
        ]
        rows = [y for (x0, y0), (x1, y1) in spans for y in ((y0, y1) if x0 == x1 else (0, height - 1))]
        return spans[0][0][0], min(rows), spans[-1][1][0] + 1, max(rows) + 1
    return None


def _polygons(segmentation: list[Json]) -> list[Json]:
    polygons = [segmentation] if segmentation and not isinstance(segmentation[0], list) else segmentation
    flat = [np.array(polygon, np.float64).ravel() for polygon in polygons]
    for polygon in flat:
        if len(polygon) % 2 or not (np.abs(polygon) < 1e6).all():
            raise ValueError(f"a polygon must be pairs of x and y under a million, but one is {polygon[:20].tolist()}")
    return [polygon.tolist() for polygon in flat if len(polygon) >= 6]  # two points have no inside


def _unpack_runs(text: str) -> list[int]:
    """Five bits a character, lowest first, signed. From the fourth on, a run is stored less the run two before it."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 31) << shift
        shift += 5
        if shift > 40:
            raise ValueError(f"a run-length mask's string is damaged at run {len(runs)}")
        if not bits & 32:
            value -= (bits & 16) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
