"""Subclasses of Pillow's images whose pixels are computed late.

Only the methods named here see a `DeferredCore`. Any other use of `im` computes the pixels, and turns the object into an
ordinary image of Pillow's own class. Checked on Pillow 10.4 to 13.0.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, SupportsIndex, TypeVar

from PIL import Image, ImageFile, ImageFilter, JpegImagePlugin, MpoImagePlugin, PngImagePlugin

from pixelpipe.deferred.checks import PillowCore, is_exact
from pixelpipe.deferred.nodes import BANDS, PALETTE_INDICES, Node, Planes, fits, interleaved, run
from pixelpipe.deferred.pillow_core import DeferredCore, rendered
from pixelpipe.deferred.session import Session, thread
from pixelpipe.image import _core

T = TypeVar("T")

_NO_DECODER = "pixelpipe"
_PNG_LAYOUTS = {"L", "RGB", "RGBA", "P", "P;1", "P;2", "P;4"}


def recording(function: Callable[..., T], *arguments: object, **options: object) -> T:
    """Calls Pillow's code so that it adds steps to deferred images, and does not compute their pixels."""
    session = thread.session
    if session is None or session.recording:
        return function(*arguments, **options)
    session.recording = True
    try:
        return function(*arguments, **options)
    finally:
        session.recording = False


def _recorded(name: str) -> Any:
    @functools.wraps(getattr(Image.Image, name))
    def method(self: DeferredImage, *arguments: object, **options: object) -> object:
        # An object of the user's could hand our stand-in to Pillow's C code.
        if name in ("filter", "point", "transform") and not all(map(_is_plain, (*arguments, *options.values()))):
            return getattr(self._ordinary, name)(self, *arguments, **options)
        return recording(getattr(self._ordinary, name), self, *arguments, **options)

    return method


def _is_plain(argument: object) -> bool:
    if isinstance(argument, Image.ImagePointHandler | Image.ImageTransformHandler):
        return False
    kind = argument if isinstance(argument, type) else type(argument)
    return kind.__module__ == ImageFilter.__name__ or not hasattr(argument, "filter")


class DeferredImage(Image.Image):
    _ordinary: ClassVar[type[Image.Image]] = Image.Image
    _im: PillowCore = None

    @property
    def im(self) -> PillowCore:
        core, session = self._im, thread.session
        if type(core) is DeferredCore and session is not None and session.recording:
            return core
        DeferredImage._settle(self)
        return self.im

    @im.setter
    def im(self, core: PillowCore) -> None:
        self._im = core
        if core is not None and type(core) is not DeferredCore:
            DeferredImage._settle(self)

    def _settle(self) -> None:
        """Becomes an ordinary image. Two threads may do so at once."""
        state = vars(self)
        core = state.get("_im", state.get("im"))
        real = core.force() if type(core) is DeferredCore else core
        state["_im" if isinstance(vars(Image.Image).get("im"), property) else "im"] = real
        state.pop("_first_tile", None)
        self.__class__ = getattr(type(self), "_ordinary", type(self))

    def _new(self, im: PillowCore) -> Image.Image:
        if type(im) is not DeferredCore or im.node is None:
            return Image.Image._new(self, im.force() if type(im) is DeferredCore else im)
        return adopt(Image.Image._new(self, im), im)

    load = _recorded("load")
    convert = _recorded("convert")
    copy = __copy__ = _recorded("copy")
    crop = _recorded("crop")
    filter = _recorded("filter")
    histogram = _recorded("histogram")
    paste = _recorded("paste")
    point = _recorded("point")
    resize = _recorded("resize")
    transform = _recorded("transform")
    transpose = _recorded("transpose")
    _putpalette = _recorded("putpalette")

    def putpalette(self, *arguments: Any, **options: Any) -> None:
        if self.mode != "P":  # the pixels change their mode
            DeferredImage._settle(self)
            return self.putpalette(*arguments, **options)
        self._putpalette(*arguments, **options)

    def getpalette(self, rawmode: str | None = "RGB") -> list[int] | None:
        if self.mode != "P" and node_of(self):
            return None
        palette: list[int] | None = recording(getattr(self, "_ordinary", Image.Image).getpalette, self, rawmode)
        return palette

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if (node := node_of(self)) is None:
            interface: dict[str, Any] = vars(Image.Image)["__array_interface__"].fget(self)
            return interface
        pixels = interleaved(finish(node, "an array"))
        shape = pixels.shape if BANDS[node.mode] > 1 else pixels.shape[:2]
        return {"version": 3, "data": pixels.tobytes(), "shape": shape, "typestr": "|u1"}

    # These name or compare the class.

    def __eq__(self, other: object) -> bool:
        for image in (self, other):
            if isinstance(image, DeferredImage):
                image._settle()
        return self == other

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return Image.Image.__repr__(self).replace(__name__, self._ordinary.__module__)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self.load()
        DeferredImage._settle(self)
        return self.__reduce_ex__(protocol)


class DeferredFile(DeferredImage, ImageFile.ImageFile):
    """Reads its file when Pillow would. It defers only if Pillow would then raise nothing, so no error comes late."""

    _first_tile: object

    def load(self) -> PillowCore:
        session, ordinary = thread.session, self._ordinary
        if self._im is None:
            node = None if session is None else self._read()
            if node is None:
                if session and session.report:
                    session.report.left(self, f"an unusual or damaged {self.format} file, or a draft")
                DeferredImage._settle(self)
                return self.load()
            self._im = DeferredCore(node, Image.core.new("P", (1, 1)) if node.mode == "P" else None)
            # Pillow still goes through its own loading, which closes the file and reads what follows a PNG's pixels.
            self.tile = [(_NO_DECODER, *self.tile[0][1:])]  # type: ignore[list-item]
        return recording(ordinary.load, self)

    def _read(self) -> Node | None:
        if self.tile != [self._first_tile] or self.decoderconfig or self.mode not in BANDS or not fits(self.size):
            return None
        try:
            self.fp.seek(0)  # type: ignore[union-attr]
            data = self.fp.read()  # type: ignore[union-attr]
        except Exception:  # Pillow will meet it too, if it matters
            return None
        session = thread.session
        origin = session.report.origin_of(self) if session and session.report else None
        if type(data) is not bytes:
            return None
        if self.format != "PNG":
            if not _core.is_whole_jpeg(data) or not is_exact("decode", self.mode):
                return None
            node = Node(self.mode, self.size, origin)
            node.jpeg = data
            return node
        # Only inflating all of a PNG shows that it is sound.
        bands = BANDS[self.mode]
        if self.tile[0][3] not in _PNG_LAYOUTS:
            return None
        planes = run(data, PALETTE_INDICES if self.mode == "P" else bands, [], bands, self.size)
        return None if planes is None else Node.of_planes(self.mode, planes, origin)

    def seek(self, frame: int) -> None:
        ordinary = self._ordinary
        if frame != self.tell():
            DeferredImage._settle(self)
        recording(ordinary.seek, self, frame)


class DeferredJpeg(DeferredFile, JpegImagePlugin.JpegImageFile):
    _ordinary = JpegImagePlugin.JpegImageFile


class DeferredMpo(DeferredFile, MpoImagePlugin.MpoImageFile):
    _ordinary = MpoImagePlugin.MpoImageFile


class DeferredPng(DeferredFile, PngImagePlugin.PngImageFile):
    _ordinary = PngImagePlugin.PngImageFile


for _kind in (DeferredImage, DeferredJpeg, DeferredMpo, DeferredPng):
    _kind.__name__ = _kind._ordinary.__name__  # as error messages show it

_FILES: dict[type, type[DeferredFile]] = {kind._ordinary: kind for kind in (DeferredJpeg, DeferredMpo, DeferredPng)}


class _NoDecoder(ImageFile.PyDecoder):
    _pulls_fd = True

    def setimage(self, im: PillowCore, extents: object = None) -> None:
        pass

    def decode(self, buffer: object) -> tuple[int, int]:
        return -1, 0


def defer_file(image: ImageFile.ImageFile, session: Session) -> None:
    """Makes an image that has just been opened a deferred one, if the core may be able to decode it."""
    kind = _FILES.get(type(image))
    if kind is not None and len(image.tile) == 1:
        Image.DECODERS[_NO_DECODER] = _NoDecoder
        vars(image)["_first_tile"] = image.tile[0]
        image.__class__ = kind
        session.images.append(weakref.ref(image))  # type: ignore[arg-type]
    elif session.report:
        session.report.left(image, f"a {image.format} file")


def adopt(image: Image.Image, core: DeferredCore) -> Image.Image:
    """Gives a new image of Pillow's own class deferred pixels."""
    assert thread.session is not None
    image.__class__ = DeferredImage
    vars(image).update(_im=core, _mode=core.mode, _size=core.size)
    thread.session.images.append(weakref.ref(image))  # type: ignore[arg-type]
    return image


def node_of(image: object) -> Node | None:
    """The pixels of a deferred image, once it is loaded. None for anything else."""
    if not isinstance(image, DeferredImage) or thread.session is None:
        return None
    if image._im is None:
        image.load()
    core = vars(image).get("_im")
    node = core.node if type(core) is DeferredCore else None
    return node if node is not None and (node.mode, node.size) == (image.mode, image.size) else None


def finish(node: Node, result: str) -> Planes:
    """The pixels of an image that is about to become `result`."""
    if (session := thread.session) and session.report:
        session.report.finished(node.origin, result, is_whole=node.parent is None and not node.steps)
    return rendered(node)
