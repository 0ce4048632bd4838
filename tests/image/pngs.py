"""Writes PNGs of every colour type and depth, with any filters and chunks."""

import struct
import zlib

import numpy as np

SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
KINDS = [(0, 1), (0, 2), (0, 4), (3, 1), (3, 2), (3, 4), (3, 8), *((t, d) for t in (0, 2, 4, 6) for d in (8, 16))]
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def filtered(values, depth, rng):
    """The rows of H×W×C samples, each under a filter drawn at random."""
    height, _, samples = values.shape
    if depth < 8:
        rows = np.packbits((values >> np.arange(depth)[::-1] & 1).reshape(height, -1), axis=1)
    else:
        rows = values.astype(f">u{depth // 8}").reshape(height, -1).view(np.uint8)
    unit = max(1, samples * depth // 8)
    padded = np.pad(rows.astype(int), ((1, 0), (unit, 0)))
    near = left, up, corner = np.stack([padded[1:, :-unit], padded[:-1, unit:], padded[:-1, :-unit]])
    paeth = np.choose(abs(left + up - corner - near).argmin(0), near)
    filters = rng.integers(0, 5, (height, 1))
    guesses = np.choose(filters, [0 * left, left, up, (left + up) // 2, paeth])
    return np.hstack([filters, rows - guesses]).astype(np.uint8).tobytes()


def png(values, colour_type, depth, rng, *, interlaced=False, before=b"", after=b"", chunk_size=8192, level=6):
    height, width, _ = values.shape
    passes = [values[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [values]
    stream = zlib.compress(b"".join(filtered(part, depth, rng) for part in passes if part.size), level)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced))
    palette = chunk(b"PLTE", rng.bytes(3 << depth)) if colour_type == 3 else b""
    data = b"".join(chunk(b"IDAT", stream[at : at + chunk_size]) for at in range(0, len(stream), chunk_size))
    return b"\x89PNG\r\n\x1a\n" + header + palette + before + data + after + chunk(b"IEND")


def noise(height, width, colour_type, depth, rng):
    return rng.integers(0, 1 << depth, (height, width, SAMPLES[colour_type]))
