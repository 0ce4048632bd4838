"""A stand-in for the C object that holds a Pillow image's pixels.

Pillow's Python code checks arguments and keeps `info` and palettes as it always does, and then calls this.
Checked on Pillow 10.4 to 13.0.
"""

from __future__ import annotations

from typing import Any

from pixelpipe.deferred import steps
from pixelpipe.deferred.checks import IMAGING, PillowCore, as_image, is_exact, real_core
from pixelpipe.deferred.nodes import BANDS, Node, Planes
from pixelpipe.deferred.session import thread

_PALETTE_METHODS = {"getpalette", "getpalettemode", "putpalette", "putpalettealpha", "putpalettealphas"}
_RAMP = bytes(range(256))


class DeferredCore:
    """Holds a `node` until something needs Pillow's own pixels. From then on it hands every call to those.

    A palette is kept in `swatch`, which is a real image of one pixel.
    """

    readonly = 0

    def __init__(self, node: Node | None, swatch: PillowCore | None = None) -> None:
        self.node, self.swatch = node, swatch
        if node is not None:
            self.mode, self.size, self.bands = node.mode, node.size, BANDS[node.mode]

    @classmethod
    def around(cls, real: PillowCore) -> DeferredCore:
        core = cls(None)
        vars(core)["real"] = real
        return core

    def force(self, why: str = "") -> PillowCore:
        if (node := self.node) is not None:
            if (session := thread.session) and session.report:
                session.report.forced(node.origin, why)
            empty = None if self.swatch is None else self.swatch.crop((0, 0, *node.size))
            vars(self).setdefault("real", real_core(node, rendered(node), empty))  # of two threads, one wins
            self.node = None
            for name in ("mode", "size", "bands"):  # Pillow may change them in place
                vars(self).pop(name, None)
        return vars(self)["real"]

    def __getattr__(self, name: str) -> Any:
        if name in _PALETTE_METHODS and self.node is not None and self.swatch is not None:
            return getattr(self.swatch, name)
        return getattr(self.force(), name)

    def _or_pillows(self, node: Node | None, method: str, *arguments: object, exact: bool = True) -> PillowCore:
        if node is None or not exact:
            why = "" if exact else "this Pillow's pixels differ from ours"
            return getattr(self.force(why), method)(*arguments)
        return DeferredCore(node, self.swatch.copy() if self.swatch is not None and node.mode == "P" else None)

    def pixel_access(self, readonly: int = 0) -> PillowCore:
        return self.force().pixel_access(readonly) if self.node is None else DeferredAccess(self, readonly)

    def copy(self) -> PillowCore:
        return self._or_pillows(self.node, "copy")

    def crop(self, box: object) -> PillowCore:
        return self._or_pillows(self.node and steps.crop(self.node, box), "crop", box)

    def transpose(self, method: object) -> PillowCore:
        return self._or_pillows(self.node and steps.transpose(self.node, method), "transpose", method)

    def point(self, table: object, mode: object) -> PillowCore:
        return self._or_pillows(self.node and steps.point(self.node, table, mode), "point", table, mode)

    def resize(self, size: object, resample: object, box: object) -> PillowCore:
        node = self.node and steps.resize(self.node, size, resample, box)
        exact = node is None or is_exact("resize", node.mode, resample)
        return self._or_pillows(node, "resize", size, resample, box, exact=exact)

    def gaussian_blur(self, radii: object) -> PillowCore:
        node = self.node and steps.gaussian_blur(self.node, radii)
        return self._or_pillows(
            node, "gaussian_blur", radii, exact=node is None or is_exact("gaussian_blur", node.mode)
        )

    def filter(self, *arguments: object) -> PillowCore:
        node = steps.convolve(self.node, *arguments) if self.node and len(arguments) == 4 else None
        return self._or_pillows(node, "filter", *arguments, exact=node is None or is_exact("filter", node.mode))

    def convert(self, mode: str, *options: object) -> PillowCore:
        source = self.node
        if source is None or len(options) > 1 or not all(isinstance(option, int) for option in options):
            return self.force().convert(mode, *options)
        if self.swatch is not None and mode in ("L", "RGB"):
            ramp = self.swatch.crop((0, 0, 256, 1))
            as_image(ramp).frombytes(_RAMP)
            tables = b"".join(as_image(band).tobytes() for band in ramp.convert(mode).split())
            return DeferredCore(steps.look_up(source, tables, mode))
        node = steps.convert(source, mode) if type(mode) is str else None
        return self._or_pillows(
            node, "convert", mode, *options, exact=not node or is_exact("convert", source.mode, mode)
        )

    def histogram(self, *arguments: object) -> list[int]:
        node = self.node
        if node is None or arguments:
            counts: list[int] = self.force().histogram(*arguments)
            return counts
        bands = (IMAGING.map_buffer(plane.tobytes(), node.size, "raw", 0, ("L", 0, 1)) for plane in rendered(node))
        return [count for band in bands for count in band.histogram()]

    def paste(self, source: object, box: object, *mask: object) -> None:
        if self.node and type(source) is DeferredCore and source.node and not mask:  # noqa: SIM102
            if node := steps.paste(self.node, source.node, box):
                self.node = node
                return
        self.force().paste(_real(source), box, *map(_real, mask))

    def transform(self, box: object, source: object, method: object, data: object, resample: int, clear: bool) -> None:
        canvas, node, why = self.node, None, ""
        if canvas and canvas.colour and box == (0, 0, *canvas.size) and type(source) is DeferredCore and source.node:
            fill = (0,) * len(canvas.colour) if clear else canvas.colour
            node = steps.transform(source.node, canvas.size, method, data, resample, fill)
            if node and node.mode == canvas.mode and is_exact("transform", node.mode, resample):
                self.node, self.swatch = node, None if source.swatch is None else source.swatch.copy()
                return
            why = "this Pillow's pixels differ from ours" if node else ""
        self.force().transform(box, _real(source, why), method, data, resample, clear)


class DeferredAccess:
    """What `Image.load` gives. Most callers drop it, so the pixels are computed only once it is used."""

    def __init__(self, core: DeferredCore, readonly: int) -> None:
        self._core, self._readonly = core, readonly
        self._access: PillowCore | None = None

    def _opened(self) -> PillowCore:
        if self._access is None:
            self._access = self._core.force().pixel_access(self._readonly)
        return self._access

    def __getitem__(self, position: object) -> object:
        return self._opened()[position]

    def __setitem__(self, position: object, colour: object) -> None:
        self._opened()[position] = colour

    def __repr__(self) -> str:
        return repr(self._opened())


def rendered(node: Node) -> Planes:
    return node.render(thread.session.reuse if thread.session else None)


def _real(value: object, why: str = "") -> object:
    return value.force(why) if type(value) is DeferredCore else value
