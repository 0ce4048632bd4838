"""Instance masks that are not drawn yet."""

import json

import torch

from pixelpipe.chunks.lazy import Lazy, Provenance
from pixelpipe.formats.outlines import Outlines, outline_of
from pixelpipe.image.errors import blaming, name_of
from pixelpipe.image.planes import Undrawn
from pixelpipe.storage.streams import Readable, read_all

EXTENSION = "outlines"  # in a shard
_VERSION = 1


class OutlineMasks(Lazy):
    """A fused transform draws only what it keeps of these, and anything else gets them whole."""

    __slots__ = ("masks",)

    def __init__(self, masks: Undrawn) -> None:
        self.masks = masks

    def __reduce__(self) -> tuple[object, ...]:
        outlines, objects, height, width = self.masks  # one image must not bring the whole table along
        return OutlineMasks, (Undrawn(outlines.part(objects), range(len(objects)), height, width),)

    def encoded(self) -> bytes:
        """JSON, with each object's shape as COCO writes it."""
        outlines, objects, height, width = self.masks
        record = {"version": _VERSION, "size": [height, width], "objects": list(map(outlines.segmentation, objects))}
        return json.dumps(record, separators=(",", ":")).encode()

    @staticmethod
    def parse(stream: Readable) -> "OutlineMasks":
        data = read_all(stream)
        with blaming(name_of(stream)):
            record = json.loads(data)
            if record["version"] != _VERSION:
                raise ValueError(f"it has version {record['version']}, but this pixelpipe reads {_VERSION}: upgrade it")
            outlines = Outlines.of(list(map(outline_of, record["objects"])))
            return OutlineMasks(Undrawn(outlines, range(len(record["objects"])), *map(int, record["size"])))

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.masks.draw())

    def planes(self) -> Undrawn:
        return self.masks

    def provenance(self) -> Provenance:
        outlines, objects, height, width = self.masks
        return Provenance("outlines", (outlines.part(objects).table(), int(height), int(width)))
