from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelpipe.storage.ranges import Ranges

class CancelFlag:
    """Once set, batches that were given it raise `concurrent.futures.CancelledError` before their next image."""

    def __init__(self) -> None: ...
    def set(self) -> None: ...
    def is_set(self) -> bool: ...

class Batch:
    """A job is (channels, steps, out). An image is foreign if no codec takes it or it cannot be read.

    `channels` is 0 for as many as are stored, and -1 for the bytes of a mask's class ids.
    """

    def __init__(
        self,
        channels: int,
        exif: bool,
        draft: bool,
        max_pixels: int,
        cancel: CancelFlag | None,
        clip: bool = False,
        keeps_depth: bool = False,
    ) -> None: ...
    def open(self, sources: tuple[Any, ...], slice_type: type, /) -> list[int]:
        """Takes bytes, file slices, C×H×W arrays and None (skipped), and returns the foreign rows."""

    def open_ranges(self, ranges: Ranges, /) -> list[int]:
        """Returns the foreign rows."""

    def open_array(self, array: NDArray[Any], rows: NDArray[np.int64], /) -> None: ...
    def content(self, row: int, is_last: bool, /) -> bytes | None:
        """The whole file, if it can be read. After the last use, it is closed and its memory is let go."""

    def version(self, row: int, /) -> list[int] | None:
        """Of a TIFF or `.npy` file: its device, inode, size, and times of modification and change; zeros in memory."""

    def describe(self, row: int, height: int, width: int, channels: int, orientation: int, type: str, /) -> None:
        """Gives the shape of a foreign image, as it is stored, and the letter of its type."""

    def read_in_parts(self, row: int, segments: Segments | None, /) -> None:
        """Says that only regions of a described image are decoded: by the core, if it has `segments`."""

    def skip(self, row: int, /) -> None: ...
    def shapes(self) -> bytearray:
        """int64 4×N: upright heights, upright widths, channels, the codes of the types' letters."""

    def run(self, jobs: list[Any], /) -> list[tuple[int, int, tuple[int, int, int, int]]]:
        """Returns (row, shrink, region) for each foreign image, which may be decoded at 1/shrink of its size.

        Of one that is read in parts, only the region's top, left, height and width are wanted.
        """

    def run_decoded(self, jobs: list[Any], images: list[tuple[int, NDArray[Any], int]], /) -> None:
        """Takes (row, C×H×W pixels as stored, shrink)."""

    def take_failures(self) -> list[tuple[int, str]]:
        """(row, reason) for each image that a job did not fit since the last call. They are skipped from then on."""

class Segments:
    """An image that is stored as tiles or strips, raw or deflated. Shapes are (bands, height, width)."""

    def __init__(
        self,
        type: str,
        is_big_endian: bool,
        shape: tuple[int, int, int],
        segment: tuple[int, int, int],
        is_tiled: bool,
        is_deflated: bool,
        predictor: int,
        offsets: NDArray[np.int64],
        sizes: NDArray[np.int64],
        fill: bytes,
        /,
    ) -> None: ...
    def read(
        self, file: object, offset: int, size: int, version: tuple[int, ...], top: int, left: int, out: NDArray[Any], /
    ) -> bool:
        """Fills C×H×W from bytes, or a range of a file. False if that has changed, or a segment is irregular."""

def cpu_level() -> str:
    """The instructions in use: "plain", "vector", "avx2" or "avx512". Raises if PIXELPIPE_CPU names none of them."""

def set_cpu_level(name: str, /) -> None:
    """Chooses the instructions as if PIXELPIPE_CPU had this value, so that tests can compare them in one process."""

def use_isal(path: bytes, /) -> bool:
    """Has PNGs inflated by the ISA-L in this shared object. If it holds none, the system's zlib is used."""

def use_libdeflate(path: bytes, /) -> bool:
    """Has segments inflated by the libdeflate in this shared object. If it holds none, by what inflates PNGs."""

class Reader:
    """Reads the rows of ranges in order, and ahead of that if storage is slow."""

    def __init__(self, ranges: Ranges, /) -> None: ...
    def read(self, row: int, /) -> bytes | None:
        """None for a large TIFF or `.npy` file, or if Python should read it, which raises any error."""

def storage_is_slow() -> bool:
    """Whether this process's recent opens and reads had to wait."""

class SeekTable:
    """While the latest one lives, the JPEG decoder uses its seek points. It maps the descriptor, unless it is -1."""

    def __init__(self, descriptor: int, size: int, seed: tuple[int, ...], /) -> None: ...
    def bytes_used(self) -> int: ...

class Store:
    """The decoded cache's entries in one folder: uint8 arrays with 1 to 3 axes, under keys that are rows of N×2."""

    def __init__(self, folder: bytes, /) -> None: ...
    def find(self, keys: NDArray[np.int64], /) -> list[NDArray[np.uint8] | None]:
        """Read-only arrays, mapped from the files."""

    def add(
        self, descriptor: int, segment: int, offset: int, keys: NDArray[np.int64], arrays: list[NDArray[np.uint8]], /
    ) -> None: ...

def identify(ranges: Ranges, /) -> bytearray:
    """int64 N×2 that changes whenever a row's file does. It is zero for a row with no path, or no such file."""

def operations() -> dict[str, tuple[bool, bool]]:
    """For each step's name: whether it needs 1 or 3 channels, and whether it may follow to_float."""

def move_planes(steps: list[Any], fields: list[Any], /) -> list[tuple[int, str]]:
    """Runs geometric steps on a field of each sample, and returns (row, reason) for those that fail.

    A field is None, (out, planes, indices of those to move) or (out, outlines, height, width). Arrays are P×H×W.
    If `planes` are only a part, the field ends with (their top, their left, the whole's height, its width).
    """

def regions(steps: list[Any], sizes: list[Any], out_sizes: list[Any], /) -> list[tuple[int, int, int, int]]:
    """For planes of each (height, width): the top, left, height and width of what `move_planes` would read."""

def fold(keys: NDArray[np.int64], counter: int, /) -> NDArray[np.int64]:
    """`order.keys.fold` for N keys, in one call."""

def uniforms(keys: NDArray[np.int64], first: int, count: int, /) -> NDArray[np.float64]:
    """count×N: row j is `unit(fold(keys, first + j))`."""

def chances(keys: NDArray[np.int64], index: int, probability: float, /) -> NDArray[np.bool_]:
    """`transforms.draws.chance`."""

def ranks(keys: NDArray[np.int64], first: int, count: int, /) -> NDArray[np.int64]:
    """count×N: `transforms.draws.ranks`."""

def rectangles(
    keys: NDArray[np.int64], areas: Any, scale: list[float], ratio: list[float], first: Any, second: Any, /
) -> tuple[Any, Any]:
    """`transforms.draws.rectangle`, as float64 arrays."""

def crops(
    keys: NDArray[np.int64], scale: list[float], ratio: list[float], heights: Any, widths: Any, /
) -> tuple[Any, Any, Any, Any]:
    """`transforms.draws.crop`, as float64 arrays."""

def names(text: bytes, starts: NDArray[np.int64], rows: NDArray[np.int64], /) -> list[str]:
    """For each row, what lies in `text` from its start up to a zero byte. Bytes that are not UTF-8 are escaped."""

def numerals(numbers: NDArray[np.int64], /) -> list[str]:
    """`list(map(str, numbers))`, which would be a tenth of the cost of a batch of small images."""

def write_patches(
    images: list[NDArray[np.uint8]],
    outputs: list[NDArray[np.float32]],
    side: int,
    merge: int,
    frames: int,
    mean: NDArray[np.float64],
    deviation: NDArray[np.float64],
    /,
) -> None:
    """Writes each contiguous C×H×W image as rows of C × frames × side × side floats, (level − mean) / deviation."""

def is_whole_jpeg(file: bytes, /) -> bool:
    """Whether all its markers and tables are regular, up to its end. Pillow raises nothing for such a file."""

def interleave(planes: NDArray[np.uint8], out: NDArray[np.uint8], /) -> None:
    """From C×H×W with contiguous rows to contiguous H×W×C."""

def render(images: list[Any], bypass: bool, /) -> list[int]:
    """Runs a program of its own on each image, and returns the places of those that failed, or that no codec takes.

    An image is (bytes or C×H×W array, channels, steps, out, tables). `out` is contiguous. It is uint8 if `tables` is
    None, and otherwise float32, with 256 values for each channel. `bypass` writes those around the cache.
    """

def rescale(
    values: NDArray[Any], out: NDArray[np.float32], scale: float, means: list[float], stds: list[float], /
) -> None:
    """(values × scale − means) / stds, for uint8 or float32 C×H×W. Both arrays are contiguous, or both are views of
    contiguous H×W×C."""
