"""What the fields of a sample mean. This is the only place that knows a field by its name.

| kind | under geometry | colour and conversion |
|---|---|---|
| `image` | interpolated | yes, with the same draws |
| `map` | interpolated, unless it is depth; any type and channels | no |
| `segmentation` | nearest | no |
| `boxes`, `masks`, `keypoints` | moved, and dropped with their object | no |
| `object` | dropped with its object | no |
| `value` | untouched | no |
"""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeAlias

KEY, IMAGE, LABEL = "__key__", "image", "label"
LABEL_FIELDS = (LABEL, "labels")
MIRRORED = "__mirrored__"  # among the declared kinds, though it is no field: see transforms/mirroring.py
ORIGINAL_SIZE, TO_ORIGINAL = "original_size", "to_original"  # what `record=True` adds
PER_OBJECT = ("boxes", "masks", "keypoints", "labels", "iscrowd", "area", "difficult", "truncated")
KINDS = ("image", "map", "segmentation", "boxes", "masks", "keypoints", "object", "value")
PICTURE_KINDS = ("image", "map", "segmentation")  # their files are images, whatever they are called
RASTER_KINDS = (*PICTURE_KINDS, "masks")  # they hold pixels
_COMPARED = 10_000  # names that are compared with a misspelt one, which takes about a second

Sample: TypeAlias = dict[str, Any]  # a field may hold anything

# The next five functions are scripted, and TorchScript cannot read a module's constants.


def kind_of(name: str, declared: dict[str, str]) -> str:
    """The kind that was declared for a field, or else the one that its name implies."""
    if name in declared:
        return declared[name]
    if name in ["image", "segmentation", "boxes", "masks", "keypoints"]:
        return name
    per_object = name in ["labels", "iscrowd", "area", "difficult", "truncated"] or name.startswith("object_")
    return "object" if per_object else "value"


def is_per_object(kind: str) -> bool:
    """Whether a field of this kind has one entry for each object."""
    return kind in ["boxes", "masks", "keypoints", "object"]


def is_spatial(kind: str) -> bool:
    """Whether a field of this kind moves when the image's pixels do."""
    return kind not in ["object", "value"]


def is_depth(name: str) -> bool:
    """Whether a map of this name holds distances. Interpolating those would invent depths at edges and holes."""
    return "depth" in name.lower() or "disparity" in name.lower()


def of_kind(kind: str, names: list[str], declared: dict[str, str]) -> list[str]:
    """Those of `names` that are of a spatial kind: first the one that is called so, then the rest as declared."""
    found: list[str] = []
    if kind in names and kind_of(kind, declared) == kind:
        found.append(kind)
    for name, its_kind in declared.items():
        if its_kind == kind and name != kind and name in names:
            found.append(name)
    return found


def changed_fields(names: Iterable[object], declared: dict[str, str]) -> dict[str, str]:
    """The kind of each of `names` that a transform may change. The images come first, in their order."""
    texts = [name for name in names if isinstance(name, str)]
    kinds = dict.fromkeys(of_kind("image", texts, declared), "image")
    return kinds | {name: kind for name in texts if (kind := kind_of(name, declared)) != "value" or name == TO_ORIGINAL}


def checked_kinds(kinds: Mapping[str, str]) -> dict[str, str]:
    """What a user gave to `declare`."""
    for name, kind in kinds.items():
        if kind not in KINDS:
            hint = did_you_mean(str(kind), KINDS)
            raise ValueError(f"{name} cannot be declared as {kind!r}: the kinds are {', '.join(KINDS)}.{hint}")
    return dict(kinds)


def did_you_mean(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence to end an error with, or nothing if no known name is close."""
    spelled = {one.lower(): one for one in islice(known, _COMPARED)}
    close = difflib.get_close_matches(name.lower(), spelled, 1, likeness)
    return f" Did you mean {spelled[close[0]]!r}?" if close else ""


@dataclass(frozen=True)
class Schema:
    """What is known of a pipe's samples at one point, without reading any.

    `names` are all the fields that a sample may have, or None if that is not known. `declared` holds the kinds that
    differ from what the names imply. Samples are `opaque` if they may hold the user's own objects, such as
    torchvision's `tv_tensors`, which declare themselves only when they are seen.
    """

    names: frozenset[str] | None = None
    declared: dict[str, str] = field(default_factory=dict)
    opaque: bool = False

    def kind(self, name: object) -> str:
        return kind_of(name, self.declared) if isinstance(name, str) else "value"

    def is_inert(self, name: str) -> bool:
        """Whether it is certain that no transform changes this field."""
        return self.kind(name) == "value" and name != TO_ORIGINAL and (name in (KEY, LABEL) or not self.opaque)

    def require(self, choices: Sequence[str], who: str) -> None:
        if self.names is not None and self.names.isdisjoint(choices):
            wanted, hint = " or ".join(map(repr, choices)), did_you_mean(choices[0], self.names)
            raise ValueError(f"{who} needs the field {wanted}, but samples have only {sorted(self.names)}.{hint}")

    def declaring(self, kinds: Mapping[str, str]) -> "Schema":
        return replace(self, declared={**self.declared, **kinds})

    def having(self, names: Iterable[str] | None) -> "Schema":
        return replace(self, names=None if names is None else frozenset(names))

    def adding(self, *names: str) -> "Schema":
        return self if self.names is None else self.having(self.names.union(names))

    def rebuilt(self) -> "Schema":
        """After the user's code has made each sample anew. Fields that keep their names keep their kinds."""
        return Schema(None, self.declared, opaque=True)

    @staticmethod
    def joined(schemas: Sequence["Schema"]) -> "Schema":
        """For samples that come from any of several pipes."""
        declared = {name: kind for schema in schemas for name, kind in schema.declared.items()}
        declared.pop(MIRRORED, None)
        for schema in schemas:
            for name, kind in declared.items():
                if (name in schema.declared or name in (schema.names or ())) and schema.kind(name) != kind:
                    raise ValueError(
                        f"{name!r} is of the kind {kind} in one pipe and {schema.kind(name)} in another: "
                        f"give each .declare({name}={kind!r}), or rename one"
                    )
        posed = [one for one in schemas if "keypoints" in map(one.kind, one.names or ["keypoints"])]
        if any(pairs := {one.declared.get(MIRRORED, "") for one in posed}):
            declared[MIRRORED] = pairs.pop() if len(pairs) == 1 else "?"
        known = [schema.names for schema in schemas if schema.names is not None]
        names = frozenset().union(*known) if len(known) == len(schemas) else None
        return Schema(names, declared, any(schema.opaque for schema in schemas))
