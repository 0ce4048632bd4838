"""Image files on their way into a shard, which are read once and checked before their bytes are kept."""

from __future__ import annotations

from contextlib import suppress

from pixelpipe.chunks.lazy import UnreadFile, settle
from pixelpipe.image import _core
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import ARRAY, decode_tensor
from pixelpipe.image.encoders import JPEG
from pixelpipe.image.errors import DecodeError, name_of, raise_first
from pixelpipe.image.layout_cache import layout_of
from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.streams import MemoryStream, read_all


class NewFile(UnreadFile):
    """A file that has just been encoded, and so needs no check."""

    __slots__ = ()


def in_memory(value: object) -> object:
    """The value, with its bytes read if it is an image file that pixelpipe would decode."""
    file = settle(value)
    if isinstance(file, UnreadFile) and file.kind == ARRAY:
        return file.resolve()
    if type(file) is not UnreadFile or file.image_decoder is None or callable(file.image_decoder.output):
        return file
    source = MemoryStream(read_all(file.source), name_of(file.source))
    if hasattr(file.source, "recorded"):  # the size that its annotations are for
        vars(source)["recorded"] = file.source.recorded
    return UnreadFile(source, file.extension, file.decoder, file.kind)


def checked(value: object) -> object:
    """`in_memory`, with a DecodeError for a damaged file. Whether 8-bit colour suits it is left to its readers."""
    file = in_memory(value)
    if type(file) is not UnreadFile or file.image_decoder is None or callable(file.image_decoder.output):
        return file
    data, exif = read_all(file.source), file.image_decoder.options.exif and file.kind != "segmentation"
    with suppress(ImportError):  # a format that only its readers may have the package for
        if data.startswith(JPEG) and _core.is_whole_jpeg(data):
            raise_first(ImageBatch([file.source], DecodeOptions(exif=exif)).errors)
            return file
        if (layout := layout_of(data, name_of(file.source))) is not None and layout.is_scene:
            return file  # it may be too large to decode, and its layout shows that it is not cut off
        try:
            decode_tensor(file.source, DecodeOptions(None, exif))
        except DecodeError:
            decode_tensor(file.source, DecodeOptions(None, exif, bits=None))
    return file
