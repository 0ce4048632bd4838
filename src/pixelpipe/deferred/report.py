"""What became of each image in a few fetches, for `DataLoader.explain`."""

from __future__ import annotations

import sys
import sysconfig
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import PIL
from PIL import Image

_OURS = (str(Path(__file__).parent), str(Path(PIL.__file__).parent))
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


@dataclass
class Fate:
    """What became of one image, and whether it `stayed` deferred."""

    text: str = "opened, but no pixels were needed"
    stayed: bool = True


class Report:
    def __init__(self) -> None:
        self.fates: list[Fate] = []
        self.is_over = False  # the fetch has ended, and what is forced has outlived it
        self._opened: dict[int, Fate] = {}

    def opened(self, image: object) -> None:
        self.fates.append(Fate())
        self._opened[id(image)] = self.fates[-1]

    def origin_of(self, image: Image.Image) -> Fate | None:
        return self._opened.get(id(image))

    def left(self, image: Image.Image, what: str) -> None:
        self._end(self.origin_of(image), f"left to Pillow, as {what}, at {_place()}", stayed=False)

    def forced(self, origin: object, why: str) -> None:
        if self.is_over:
            return self._end(origin, "computed whole, since the Dataset keeps or returns it as a Pillow image", False)
        self._end(origin, f"forced by {_pillows_call()}{f' ({why})' if why else ''}, at {_place()}", stayed=False)

    def finished(self, origin: object, result: str, is_whole: bool) -> None:
        text = f"decoded whole, for {result}" if is_whole else f"deferred until it became {result}"
        self._end(origin, f"{text}, at {_place()}", stayed=not is_whole)

    def decoded(self, function: str, natively: bool) -> None:
        how = "decoded whole, by pixelpipe" if natively else "left to its library"
        self.fates.append(Fate(f"{how}, for {function}, at {_place()}", stayed=False))

    def _end(self, origin: object, text: str, stayed: bool) -> None:
        if isinstance(origin, Fate) and origin.stayed:
            origin.text, origin.stayed = text, stayed


def describe(fates: list[Fate]) -> str:
    if not fates:
        return "No image file was opened with Pillow, OpenCV or torchvision, so there is nothing to defer."
    lines = [f"{sum(fate.stayed for fate in fates)} of {len(fates)} images stayed deferred."]
    counts = Counter((not fate.stayed, fate.text) for fate in fates)
    lines += [f"{count:>4} {text}" for (_, text), count in sorted(counts.items())]
    return "\n".join(lines)


def _pillows_call() -> str:
    """The outermost of the calls into Pillow that are under way."""
    name = "a use of its pixels"
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if not file.startswith(_OURS):
            break
        if file.startswith(_OURS[1]):
            name = f"{Path(file).stem}.{frame.f_code.co_name}"
    return name


def _place() -> str:
    """The innermost line of the user's own code, and the library that it called, if that is where the call came
    from."""
    places = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if frame.f_globals.get("__name__") == "pixelpipe.deferred.deferrer":
            break
        if not file.startswith(_OURS):
            places.append((f"{file}:{line}", file.startswith(_INSTALLED) or "site-packages" in file))
    own = next((place for place, is_library in places if not is_library), None)
    if not places or own == places[0][0]:
        return own or "an unknown line"
    return f"{own} (through {places[0][0]})" if own else places[0][0]
