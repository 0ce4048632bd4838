"""Random sequences of Pillow calls, made once on deferred images and once on plain ones.

For a long run: python -m tests.deferred.sequences COUNT [FOLDER...] [--first SEED]
"""

import argparse
import copy
import io
import pickle
import random
import re
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np
import PIL
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, ImageStat, PngImagePlugin

from tests.deferred.compare import deferred

MODES = ["RGB", "RGB", "RGB", "L", "L", "HSV", "RGBA", "P", "1", "F", "I", "YCbCr", "LA", "CMYK", None, "nonsense"]
# They open a window, or draw from the C library's generator, which Python cannot seed.
NOT_CALLED = {"show", "effect_spread", "toqimage", "toqpixmap"}


def sample_files():
    """Small files of the kinds that are deferred, and of some that are not."""
    noise = np.random.default_rng(0).integers(0, 256, (9, 13, 4), np.uint8)
    picture = Image.fromarray(noise).resize((83, 59), Image.Resampling.BICUBIC)
    exif = Image.Exif()
    exif[0x0112] = 6
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "noise")
    rgb = picture.convert("RGB")
    settings = [
        *((rgb, "JPEG", {"subsampling": kind, "quality": 90}) for kind in range(3)),
        (rgb, "JPEG", {"progressive": True}),
        (rgb, "JPEG", {"exif": exif.tobytes(), "restart_marker_blocks": 3}),
        (rgb.resize((260, 170)), "JPEG", {}),
        (rgb.resize((1, 150)), "JPEG", {}),
        (rgb, "MPO", {"save_all": True, "append_images": [ImageOps.mirror(rgb)]}),
        *((picture.convert(mode), "JPEG", {}) for mode in ("L", "CMYK")),
        *((picture.convert(mode), "PNG", {}) for mode in ("RGB", "RGBA", "L", "LA", "1", "P")),
        (rgb, "PNG", {"exif": exif.tobytes(), "pnginfo": text, "transparency": (1, 2, 3)}),
        (rgb.quantize(11), "PNG", {"transparency": 3}),
        (rgb.quantize(4), "PNG", {"transparency": bytes([0, 99, 255])}),
        (rgb, "BMP", {}),
    ]
    files = []
    for image, format, options in settings:
        image.save(file := io.BytesIO(), format, **options)
        files.append(file.getvalue())
    chunk = b"tEXtComment\0after the pixels"
    late = (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
    return [*files, files[10][:-12] + late + files[10][-12:]]


def damaged(data, rng):
    if rng.random() < 0.3:
        return data[: rng.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        changed[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(changed)


class Calls:
    """A method for each call. `image` is the image that it is made on, and `other` is another that the run has."""

    def __init__(self, rng, image, other):
        self.rng, self.image, self.other = rng, image, other

    def odd(self, usual, *others):
        return self.rng.choice(others) if self.rng.random() < 0.05 else usual

    def sides(self):
        size = tuple(
            self.rng.choice([side % 400, self.rng.randint(1, 9), *self.rng.sample(range(1, 150), 3)])
            for side in self.image.size
        )
        return self.odd(size, list(size), (0, 5), (-1, 3), (4.0, 4), (3,), np.array(size))

    def box(self, outside=0, whole=True):
        pick = self.rng.randint if whole else self.rng.uniform
        xs, ys = (sorted(pick(-outside, min(side, 600) + outside) for _ in "ab") for side in self.image.size)
        box = xs[0], ys[0], xs[1], ys[1]
        return self.odd(box, None, box[::-1], list(box), (0, 0, *self.image.size), box[:3], tuple(map(np.float32, box)))

    def colour(self):
        levels = tuple(self.rng.randrange(256) for _ in self.image.getbands())
        return self.odd(self.rng.choice([levels, levels[0], 0]), None, "teal", (300, -1, 2), (1, 2), 1.5)

    def resample(self):
        return self.odd(self.rng.choice(list(Image.Resampling)), 9, None)

    def warp_filter(self):
        return self.odd(self.rng.choice([0, 2, 3]), 1, 9)

    def factor(self):
        return self.odd(self.rng.uniform(0, 2), 0, 1, 1.0, -3, 1e30, "much", np.float32(0.3))

    def resize(self):
        box = self.rng.choice([None, None, self.box(), self.box(whole=False)])
        return self.image.resize(self.sides(), self.resample(), box, self.odd(None, 1.0, 2.0, 0.5))

    def resize_to_its_box(self):
        left, top, right, bottom = self.box()
        return self.image.resize((right - left, bottom - top), self.resample(), (left, top, right, bottom))

    def crop(self):
        return self.image.crop(self.box(self.rng.choice([0, 0, 9]), self.rng.random() < 0.8))

    def transpose(self):
        return self.image.transpose(self.odd(self.rng.choice(list(Image.Transpose)), 7, -1, None))

    def convert(self):
        mode, matrix = self.odd((self.rng.choice(MODES), None), ("L", (0.3, 0.5, 0.2, 0)))
        return self.image.convert(mode, matrix, self.odd(None, 0, "x"))

    def convert_usually(self):
        return self.image.convert(self.rng.choice(["RGB", "RGB", "L"]))

    def through_hsv(self):
        return self.image.convert("HSV").point(lambda level: level * 7 % 256).convert("RGB")

    def rotate(self):
        angle = self.rng.choice([self.rng.uniform(-180, 180), self.rng.randrange(0, 360, 15)])
        shift = self.odd(None, (3, -2), (0.5, 1e6))
        return self.image.rotate(
            angle, self.warp_filter(), self.rng.random() < 0.3, self.odd(None, (2, 9)), shift, self.colour()
        )

    def transform(self):
        uniform = self.rng.uniform
        affine = [uniform(-2, 2), uniform(-1, 1), uniform(-9, 40), uniform(-1, 1), uniform(-2, 2), uniform(-9, 40)]
        method, data = self.rng.choice(
            [
                (Image.Transform.AFFINE, affine),
                (Image.Transform.AFFINE, (1, uniform(-0.3, 0.3), 0, 0, 1, 0)),
                (
                    Image.Transform.AFFINE,
                    (self.rng.choice([1, 0.5, 0.1]), 0, self.rng.randint(-9, 9) / 2, 0, 1, uniform(-9, 9)),
                ),
                (Image.Transform.PERSPECTIVE, [*affine, uniform(-0.01, 0.02), uniform(-0.01, 0.02)]),
                (Image.Transform.EXTENT, self.box(5)),
                self.odd((Image.Transform.AFFINE, affine), (Image.Transform.QUAD, [*affine, 5, 6]), (0, affine[:5])),
            ]
        )
        return self.image.transform(self.sides(), method, data, self.warp_filter(), fillcolor=self.colour())

    def point(self):
        table = [self.rng.randrange(256) for _ in range(256 * len(self.image.getbands()))]
        table = self.odd(
            table, table[:-1], [2 * level - 99 for level in table], bytes(table), lambda level: level * 1.3
        )
        return self.image.point(table, self.odd(None, "L", "F", "1"))

    def filter(self):
        radius = self.odd(self.rng.uniform(0, 3), 0, 2, (0, 1.5), (4, 0.2), 60, 150, -1, "wide")
        kernel = ImageFilter.Kernel((3, 3), [self.rng.uniform(-1, 2) for _ in range(9)], offset=self.rng.randint(-9, 9))
        usual = self.rng.choice(
            [ImageFilter.GaussianBlur(radius)] * 3 + [kernel, ImageFilter.SHARPEN, ImageFilter.EMBOSS()]
        )
        rare = (
            ImageFilter.BLUR,
            ImageFilter.MedianFilter(),
            ImageFilter.BoxBlur(1),
            ImageFilter.UnsharpMask(),
            Halve(),
            3,
        )
        return min(self.image.size) and self.image.filter(self.odd(usual, *rare))  # Pillow 10 crashes on an empty one

    def enhance(self):
        kind = self.rng.choice(
            [ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness]
        )
        return kind(self.image).enhance(self.factor())

    def image_ops(self):
        name, *arguments = self.rng.choice(
            [
                *([name] for name in ("autocontrast", "equalize", "invert", "mirror", "grayscale", "exif_transpose")),
                ["solarize", self.rng.randrange(257)],
                ["posterize", self.rng.randint(1, 8)],
                ["autocontrast", 5],
                ["expand", (1, 7, 0, 3), self.colour()],
                ["pad", self.sides(), self.resample(), self.colour()],
                ["fit", self.sides()],
            ]
        )
        return getattr(ImageOps, name)(self.image, *arguments)

    def onto_canvas(self):
        canvas = Image.new(self.odd(self.image.mode, "RGB", "L"), self.sides(), self.colour())
        canvas.paste(self.image, (self.rng.randint(-40, 40), self.rng.randint(-40, 40)))
        return canvas

    def paste(self):
        mask = self.odd(None, self.other.convert("L"))
        return self.image.paste(*self.rng.choice([(self.other, (2, -1), mask), (self.colour(), self.box(3))]))

    def blend(self):
        return Image.blend(
            self.image, self.rng.choice([self.other, self.image, self.image.transpose(0)]), self.factor()
        )

    def through_numpy(self):
        return Image.fromarray(np.array(self.image.resize((140, 130)))[:, ::-1])

    def other_modules(self):
        return self.rng.choice(
            [
                lambda: np.asarray(self.image),
                lambda: ImageStat.Stat(self.image).mean,
                lambda: ImageDraw.Draw(self.image).line((0, 0, 30, 20), self.colour()),
                lambda: ImageChops.difference(self.image, self.other),
                lambda: ImageOps.exif_transpose(self.image, in_place=True),
                lambda: Image.merge(self.image.mode, self.image.split()[::-1]),
                lambda: pickle.loads(pickle.dumps(self.image)),
                lambda: copy.copy(self.image),
                lambda: copy.deepcopy(self.image),
                lambda: (self.image == self.other, self.image == self.image.copy(), repr(self.image)),
                lambda: self.image.__exit__(None, None, None),
            ]
        )()

    def load(self):
        access = self.image.load()
        if self.rng.random() < 0.3:
            access[0, 0] = self.colour()
            return access[self.image.width - 1, 0]

    def save(self):
        self.image.save(file := io.BytesIO(), self.rng.choice(["PNG", "JPEG"]))
        return file.getvalue()

    def any_member(self):
        name = self.rng.choice(MEMBERS)
        member = getattr(self.image, name)
        if not callable(member):
            return member
        arguments = {
            "alpha_composite": lambda: [self.other],
            "draft": lambda: [self.rng.choice(["L", "RGB", None]), self.sides()],
            "frombytes": lambda: [bytes(range(256)) * (self.image.width * self.image.height // 64 + 1)],
            "getchannel": lambda: [self.rng.randrange(3)],
            "getcolors": lambda: [1 << 16],
            "getpixel": lambda: [self.box()[:2]],
            "putalpha": lambda: [self.rng.choice([7, self.image.convert("L")])],
            "putdata": lambda: [[1, 2, 3]],
            "putpalette": lambda: [self.rng.randbytes(48)],
            "putpixel": lambda: [(0, 0), self.colour()],
            "quantize": lambda: [self.rng.randint(2, 30), self.rng.randrange(3)],
            "reduce": lambda: [self.rng.randint(1, 4)],
            "remap_palette": lambda: [[2, 0, 1]],
            "seek": lambda: [self.rng.randrange(2)],
            "thumbnail": lambda: [self.sides()],
        }
        return member(*arguments.get(name, list)())


class Halve(ImageFilter.Filter):
    def filter(self, image):
        return Image.core.blend(image, Image.core.new(image.mode, image.size), 0.5)


_FILE_MEMBERS = {"filename", "get_format_mimetype", "text", "n_frames", "info", "palette", "im", "readonly"}
MEMBERS = sorted({name for name in dir(Image.Image) if not name.startswith("_")} - NOT_CALLED | _FILE_MEMBERS)
_DEFERRING = "resize resize crop crop transpose convert_usually convert_usually rotate transform point filter enhance"
_OTHERS = "enhance image_ops image_ops onto_canvas through_hsv resize_to_its_box convert paste blend through_numpy"
CALLS = f"{_DEFERRING} {_OTHERS} other_modules load save any_member any_member any_member any_member".split()


def glance(value):
    """What can be seen of a result without computing a deferred image."""
    if isinstance(value, Image.Image):
        palette = value.palette and (value.palette.mode, bytes(value.palette.palette))
        return value.mode, value.size, value.format, repr(value.info), palette, isinstance(value, ImageFile.ImageFile)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.shape, value.flags.writeable, value.tobytes()
    if isinstance(value, tuple) and value and isinstance(value[0], Image.Image):
        return [(glance(band), band.tobytes()) for band in value]
    if type(value).__name__ == "ImagingCore":
        return value.mode, value.size, list(value)
    if isinstance(value, Image.Exif):
        return repr(dict(value))
    return value if isinstance(value, bytes) else re.sub("0x[0-9a-fA-F]+", "", repr(value))


def attempt(function, *arguments):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            result = function(*arguments)
            seen = glance(result)
        except Exception as error:
            result, seen = None, (type(error), glance(str(error)))
    return result, (seen, [str(warning.message) for warning in warned])


def play(seed, files):
    """What each call gave, and the images that are left."""
    rng = random.Random(seed)
    data = rng.choice(files)
    data = damaged(data, rng) if rng.random() < 0.15 else data
    ImageFile.LOAD_TRUNCATED_IMAGES = rng.random() < 0.1
    Image.MAX_IMAGE_PIXELS = rng.choice([3000, 9000]) if rng.random() < 0.04 else 1 << 21
    image, seen = attempt(Image.open, io.BytesIO(data))
    log, images = [("open", seen)], [image] if image else []
    for _ in range(rng.randint(1, 7) if image else 0):
        name = rng.choice(CALLS)
        calls = Calls(rng, images[-1] if rng.random() < 0.75 else rng.choice(images), rng.choice(images))
        result, seen = attempt(getattr(calls, name))
        log.append((name, seen, glance(calls.image)))
        if isinstance(result, Image.Image):
            images.append(result)
    if rng.random() < 0.7:
        log += [("array", attempt(np.asarray, image)[1]) for image in reversed(images)]
    return log, images


def outcome(seed, files, run):
    settings = ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS
    try:
        log, images = run(play, seed, files)
        for image in images:
            log.append(
                ("left", id(type(image)), attempt(image.tobytes)[1], attempt(image.getpalette)[1], glance(image))
            )
        return log
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = settings


def difference(seed, files):
    """None, or the first call whose results differ, with those results."""
    plain, ours = (
        outcome(seed, files, lambda function, *arguments: function(*arguments)),
        outcome(seed, files, deferred),
    )
    for theirs, own in zip(plain, ours, strict=False):
        if theirs != own:
            calls = [entry[0] for entry in plain]
            return f"seed {seed}, of {calls}:\n  plain    {str(theirs)[:400]}\n  deferred {str(own)[:400]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    found = [path.read_bytes() for folder in options.folders for path in sorted(folder.rglob("*")) if path.is_file()]
    own = sample_files()
    files = found + own * max(len(found) // len(own), 1)
    differences = 0
    for seed in range(options.first, options.first + options.count):
        if text := difference(seed, files):
            differences += 1
            print(text, flush=True)
    print(f"Pillow {PIL.__version__}: {differences} of {options.count} sequences differ")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
