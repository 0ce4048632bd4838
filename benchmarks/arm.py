"""Counts the instructions of the training recipe on emulated 64-bit Arm, against Pillow's and libjpeg-turbo's.

A count is not a time: it leaves out memory, and how many instructions a core runs at once. It needs CMake, Ninja,
aarch64-linux-gnu-g++ and qemu-aarch64 6.0 to 8.2. ROOT is an unpacked arm64 Debian system, with python3,
libjpeg62-turbo-dev, and Pillow's wheel in its dist-packages.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

_HERE = Path(__file__).resolve().parent
_COMPILER = "aarch64-linux-gnu-g++"
_WARM_UP = 2  # images, whose count is taken off together with that of starting up

# It stops at bytes, so its count leaves out the floats that pixelpipe's includes.
_PILLOW = """
import io, sys
from PIL import Image, JpegImagePlugin
lines = [line.rstrip("\\n").split(" ", 5) for line in sys.stdin]
crops = [(*map(int, line[:5]), open(line[5], "rb").read()) for line in lines]
for top, left, height, width, flip, file in crops[: int(sys.argv[1])]:
    image = Image.open(io.BytesIO(file))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image = image.crop((left, top, left + width, top + height)).resize((224, 224), Image.Resampling.BILINEAR)
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image
"""


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, text=True, **options)


def build(folder, root):
    """Gives the program of arm_recipe.cpp, and QEMU's plugin."""
    native, program, plugin = _HERE.parent / "native", folder / "arm_recipe", folder / "count_instructions.so"
    settings = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", f"CXX_COMPILER={_COMPILER}", "BUILD_TYPE=Release"]
    run("cmake", "-S", native, "-B", folder, "-G", "Ninja", *(f"-DCMAKE_{setting}" for setting in settings))
    run("cmake", "--build", folder, "--target", "pixelpipe_native", "--parallel", os.cpu_count())
    headers = [f"-I{native}", f"-idirafter{root}/usr/include", f"-idirafter{root}/usr/include/aarch64-linux-gnu"]
    libraries = [folder / "libpixelpipe_native.a", root / "usr/lib/aarch64-linux-gnu/libjpeg.a"]
    run(_COMPILER, "-std=c++17", "-O2", "-Wno-psabi", *headers, _HERE / "arm_recipe.cpp", *libraries, "-o", program)
    run(os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", _HERE / "count_instructions.c", "-o", plugin)
    return program, plugin


def draw_crops(folder, count):
    """A line for each of `count` JPEGs, as arm_recipe.cpp reads them."""
    torch.manual_seed(0)
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    lines = []
    for path in paths[:: max(len(paths) // count, 1)][:count]:
        with Image.open(path) as image:
            crop = RandomResizedCrop.get_params(image, [0.08, 1], [3 / 4, 4 / 3])
        lines.append(" ".join(map(str, [*crop, len(lines) % 2, path])) + "\n")
    return lines


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.arm", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder with JPEGs")
    parser.add_argument("root", type=Path, metavar="ROOT", help="the arm64 system")
    parser.add_argument("--images", type=int, default=40, help="how many to count over (default: 40)")
    parser.add_argument("--scratch", type=Path, metavar="FOLDER", help="keep the build, for later runs")
    options = parser.parse_args()
    root = options.root.resolve()
    crops = draw_crops(options.folder.resolve(), max(options.images, 1) + _WARM_UP)
    if len(crops) <= _WARM_UP:
        parser.error(f"{options.folder} must hold more than {_WARM_UP} JPEGs")

    with tempfile.TemporaryDirectory() as temporary:
        program, plugin = build(Path(options.scratch or temporary).resolve(), root)

        def count(command, images):
            emulator = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", root, "-plugin", plugin]
            result = run(*emulator, *command, images, input="".join(crops), stderr=subprocess.PIPE)
            return int(result.stderr.split()[-1])

        commands = {
            "pixelpipe, the recipe to floats": [program, "recipe"],
            "Pillow, the recipe to bytes": [next(root.glob("usr/bin/python3.*[0-9]")), "-I", "-c", _PILLOW],
            "pixelpipe, decoding the crop": [program, "decode"],
            "libjpeg-turbo, decoding the crop": [program, "libjpeg"],
        }
        for name, command in commands.items():
            each = (count(command, len(crops)) - count(command, _WARM_UP)) / (len(crops) - _WARM_UP)
            print(f"{name:34}{each / 1e6:6.2f} million instructions an image", flush=True)


if __name__ == "__main__":
    main()
