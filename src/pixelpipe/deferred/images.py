"""Subclasses of Pillow's images whose pixels are computed late.

Only the methods named here see a `DeferredCore`. Any other use of `im` computes the pixels, and turns the object into
an ordinary image of Pillow's own class. Checked on Pillow 10.4 to 13.0.
"""

from __future__ import annotations

import abc
import functools
import weakref
from typing import Any, ClassVar, SupportsIndex, cast

from PIL import Image, ImageFile, ImageFilter, JpegImagePlugin, MpoImagePlugin, PngImagePlugin

from pixelpipe.deferred import steps
from pixelpipe.deferred.checks import IMAGING, PillowCore, is_exact, jpeg_kind
from pixelpipe.deferred.lookalike import Lookalike
from pixelpipe.deferred.nodes import BANDS, PALETTE_INDICES, Node, decode, fits, interleaved
from pixelpipe.deferred.pillow_core import DeferredCore, rendered
from pixelpipe.deferred.session import Session, thread
from pixelpipe.image import _core

_NEW_IMAGE = vars(Image.Image())
_copy_info = getattr(Image.Image, "_copy_info", lambda image: image.info.copy())
_PNG_LAYOUTS = {"L", "RGB", "RGBA", "P", "P;1", "P;2", "P;4"}


def _recorded(name: str, takes_objects: bool = False) -> Any:
    """Pillow's own method, run so that it adds steps to deferred images and does not compute their pixels."""

    @functools.wraps(getattr(Image.Image, name))
    def method(self: DeferredImage, *arguments: object, **options: object) -> object:
        session, function = thread.session, getattr(getattr(self, "_ordinary", type(self)), name)
        if session is None or session.recording:
            return function(self, *arguments, **options)
        # An object of the user's could hand our stand-in to Pillow's C code.
        session.recording = not takes_objects or all(map(_is_plain, (*arguments, *options.values())))
        try:
            return function(self, *arguments, **options)
        finally:
            session.recording = False

    return method


def _is_plain(argument: object) -> bool:
    if type(argument) in (int, tuple, list):
        return True
    if isinstance(argument, Image.ImagePointHandler | Image.ImageTransformHandler):
        return False
    kind = argument if isinstance(argument, type) else type(argument)
    return kind.__module__ == ImageFilter.__name__ or not hasattr(argument, "filter")


class _ImageClass(Lookalike, abc.ABCMeta):
    pass


class DeferredImage(Image.Image, metaclass=_ImageClass):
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
        session = thread.session
        if type(im) is not DeferredCore or im.node is None or session is None:
            return Image.Image._new(self, im.force() if type(im) is DeferredCore else im)
        if self.palette is not None or im.swatch is not None:
            return adopt(Image.Image._new(self, cast(PillowCore, im)), im)
        image = object.__new__(DeferredImage)
        image.__dict__ = {**_NEW_IMAGE, "_im": im, "_mode": im.mode, "_size": im.size, "info": _copy_info(self)}
        session.deferred.append(weakref.ref(image))
        return image

    _load = _recorded("load")

    def load(self) -> PillowCore:
        session = thread.session
        if session is not None and session.recording and self.palette is None and type(self._im) is DeferredCore:
            return None  # Pillow's methods begin with this, and drop the result
        return self._load()

    crop = _recorded("crop")
    convert = _recorded("convert")
    copy = __copy__ = _recorded("copy")
    filter = _recorded("filter", takes_objects=True)
    histogram = _recorded("histogram")
    paste = _recorded("paste")
    resize = _recorded("resize")
    transform = _recorded("transform", takes_objects=True)
    transpose = _recorded("transpose")
    _point = _recorded("point", takes_objects=True)
    _getpalette = _recorded("getpalette")
    _putpalette = _recorded("putpalette")

    def point(self, *arguments: Any, **options: Any) -> Image.Image:
        # Pillow would round each entry of ImageOps' tables, which takes longer than applying them.
        is_table = len(arguments) == 1 and not options and type(arguments[0]) is list and self.mode in ("L", "RGB")
        if is_table and (node := node_of(self)) and (made := steps.point(node, arguments[0], None)):
            return self._new(DeferredCore(made))
        image: Image.Image = DeferredImage._point(self, *arguments, **options)
        return image

    def putpalette(self, *arguments: Any, **options: Any) -> None:
        if self.mode != "P":  # the pixels change their mode
            DeferredImage._settle(self)
            return self.putpalette(*arguments, **options)
        self._putpalette(*arguments, **options)

    def getpalette(self, rawmode: str | None = "RGB") -> list[int] | None:
        if self.mode != "P" and node_of(self):
            return None
        palette: list[int] | None = DeferredImage._getpalette(self, rawmode)
        return palette

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if (node := node_of(self)) is None:
            interface: dict[str, Any] = vars(Image.Image)["__array_interface__"].fget(self)
            return interface
        note_finish(node, "an array")
        pixels = interleaved(rendered(node))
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

    _ordinary: ClassVar[type[Image.Image]] = ImageFile.ImageFile
    _first_tile: object

    def load(self) -> PillowCore:
        if self._im is None:
            session = thread.session
            node = None if session is None else self._read(session)
            if session is None or node is None:
                if session and session.report:
                    session.report.left(self, f"an unusual or damaged {self.format} file, or a draft")
                DeferredImage._settle(self)
                return self.load()
            self._im = DeferredCore(node, IMAGING.new("P", (1, 1)) if node.mode == "P" else None)
            self._end_loading(session)
        return DeferredImage.load(self)

    def _end_loading(self, session: Session) -> None:
        """What Pillow does around decoding. A PNG reads the chunks after its pixels here."""
        assert self.fp is not None
        self.map = None
        if self.format == "PNG":
            was_recording, session.recording = session.recording, True
            try:
                self.fp.seek(self.tile[0][2])
                self.load_prepare()
            finally:
                session.recording = was_recording
        self.tile, self.readonly = [], 0
        self.load_end()
        if self._exclusive_fp and self._close_exclusive_fp_after_loading:
            self.fp.close()
        self.fp = None

    def _read(self, session: Session) -> Node | None:
        if self.tile != [self._first_tile] or self.decoderconfig or self.mode not in BANDS or not fits(self.size):
            return None
        try:
            self.fp.seek(0)  # type: ignore[union-attr]
            data = self.fp.read()  # type: ignore[union-attr]
        except Exception:  # Pillow will meet it too, if it matters
            return None
        origin = session.report.origin_of(self) if session.report else None
        if type(data) is not bytes:
            return None
        if self.format != "PNG":
            kind = jpeg_kind([layer[1:3] for layer in cast(JpegImagePlugin.JpegImageFile, self).layer])
            if not _core.is_whole_jpeg(data) or not is_exact("decode", self.mode, kind):
                return None
            node = Node(self.mode, self.size, origin)
            node.jpeg = data
            return node
        # Only inflating all of a PNG shows that it is sound.
        if self.tile[0][3] not in _PNG_LAYOUTS:
            return None
        planes = decode(data, PALETTE_INDICES if self.mode == "P" else BANDS[self.mode], self.size)
        return None if planes is None else Node.of_planes(self.mode, planes, origin)

    _seek_frame = _recorded("seek")

    def seek(self, frame: int) -> None:
        if frame != self.tell():
            DeferredImage._settle(self)
        DeferredFile._seek_frame(self, frame)


class DeferredJpeg(DeferredFile, JpegImagePlugin.JpegImageFile):
    _ordinary = JpegImagePlugin.JpegImageFile


class DeferredMpo(DeferredFile, MpoImagePlugin.MpoImageFile):
    _ordinary = MpoImagePlugin.MpoImageFile


class DeferredPng(DeferredFile, PngImagePlugin.PngImageFile):
    _ordinary = PngImagePlugin.PngImageFile


_FILES: dict[type, type[DeferredFile]] = {kind._ordinary: kind for kind in (DeferredJpeg, DeferredMpo, DeferredPng)}


def defer_file(image: ImageFile.ImageFile, session: Session) -> None:
    """Makes an image that has just been opened a deferred one, if the core may be able to decode it."""
    kind = _FILES.get(type(image))
    if kind is not None and len(image.tile) == 1:
        vars(image)["_first_tile"] = image.tile[0]
        image.__class__ = kind
        session.deferred.append(weakref.ref(image))
    elif session.report:
        session.report.left(image, f"a {image.format} file")


def adopt(image: Image.Image, core: DeferredCore) -> Image.Image:
    """Gives a new image of Pillow's own class deferred pixels."""
    assert thread.session is not None
    image.__class__ = DeferredImage
    vars(image).update(_im=core, _mode=core.mode, _size=core.size)
    thread.session.deferred.append(weakref.ref(image))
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


def note_finish(node: Node, result: str) -> None:
    if (session := thread.session) and session.report:
        session.report.finished(node.origin, result, is_whole=not node.steps)
