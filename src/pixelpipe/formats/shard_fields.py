"""How samples were packed into shards, as their index records it, so that they can be read back as they were."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

VERSION = 1
_TYPE = re.compile(r"tensor|(?:tensor|number) (?:bool|u?int(?:8|16|32|64)|float(?:16|32|64))")


class Member(NamedTuple):
    """The field that the files with one extension hold. `kind` is given if it was declared, and `type` if the file
    loses it: "tensor", "tensor int64" for one of no dimensions, or "number float32"."""

    field: str
    kind: str | None = None
    type: str | None = None


@dataclass
class Packing:
    """`members` are by extension. `decode` holds the arguments of `.decode()` that were not the defaults."""

    members: dict[str, Member] = field(default_factory=dict)
    decode: dict[str, Any] = field(default_factory=dict)
    mirrored: str = ""  # which keypoints a flip swaps, as in `transforms/mirroring.py`

    @staticmethod
    def joined(packings: Sequence[Packing | None]) -> Packing | None:
        """For shards that are read as one set. It is None unless all have one, and no two contradict each other."""
        known = [packing for packing in packings if packing is not None]
        members = {name: member for packing in known for name, member in packing.members.items()}
        agreed = all(each.members.items() <= members.items() and each.decode == known[0].decode for each in known)
        pairs = {each.mirrored for each in known}
        mirrored = "?" if len(pairs) > 1 else "".join(pairs)
        return Packing(members, known[0].decode, mirrored) if agreed and len(known) == len(packings) else None

    def to_json(self) -> dict[str, object]:
        members = {name: {k: v for k, v in each._asdict().items() if v} for name, each in self.members.items()}
        mirrored = {"mirrored": self.mirrored} if self.mirrored else {}
        return {"version": VERSION, "members": members, "decode": self.decode, **mirrored}

    @staticmethod
    def from_json(record: Any, index: str) -> Packing:
        if isinstance(record, Mapping) and record.get("version", VERSION) != VERSION:
            raise ValueError(
                f"{index} is of version {record['version']!r}, but this pixelpipe reads {VERSION}: upgrade it"
            )
        try:
            members = {name: Member(**member) for name, member in record["members"].items()}
            decode = {name: record["decode"][name] for name in ("color", "bits") if name in record["decode"]}
            if all(type(each.field) is str and _TYPE.fullmatch(each.type or "tensor") for each in members.values()):
                return Packing(members, decode, _checked_mirror(record.get("mirrored", "")))
        except (TypeError, KeyError, AttributeError, ValueError):
            pass
        raise ValueError(f'the "pixelpipe" record in {index} is damaged: remove it, or write the shards again')


def _checked_mirror(text: str) -> str:
    if text not in ("", "?") and sorted(order := list(map(int, text.split(" ")))) != list(range(len(order))):
        raise ValueError(text)
    return text
