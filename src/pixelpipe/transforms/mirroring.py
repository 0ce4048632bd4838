"""Swaps a dataset's left and right keypoints when an image is mirrored.

The pairing travels with the declared kinds, which reach every canvas, stage and cache key, under a name that is no
field's. It is text, as kinds are: for each keypoint, the number of its mirror image, such as "0 2 1". "?" means that
the samples do not all have the same pairs. The name is `fields.MIRRORED`, which scripted code has to spell out.
"""

from collections.abc import Sequence

from pixelpipe.errors import PipelineError
from pixelpipe.transforms.eager.annotations import SampleAnnotations


def mirror_text(orders: Sequence[Sequence[int]]) -> str:
    """The declaration for a set whose classes have these orders. It is empty if no keypoint moves."""
    if all(list(order) == sorted(order) for order in orders):
        return ""
    return " ".join(map(str, orders[0])) if len(set(map(tuple, orders))) == 1 else "?"


def mirror_keypoints(annotations: SampleAnnotations) -> None:
    """Swaps the set's pairs, if it gives any. A further field of keypoints follows if it has as many."""
    if len(annotations.keypoints) == 0 or "__mirrored__" not in annotations.declared:
        return
    fix = ": give the flip keypoint_pairs=, which may be []"
    if annotations.declared["__mirrored__"] == "?":
        raise PipelineError("these samples' sets or classes pair left and right keypoints in different ways" + fix)
    order = [int(number) for number in annotations.declared["__mirrored__"].split(" ")]
    for name in annotations.keypoints:
        points = annotations.read(name)
        shape = list(points[0].shape)
        if shape[-1] == len(order):
            annotations.write(name, [part[:, order] if len(shape) > 1 else part[order] for part in points])
        elif shape[0] > 0 and name == annotations.keypoints[0]:
            raise PipelineError(f"the set pairs {len(order)} keypoints, but {name} has {shape[-1]}" + fix)
