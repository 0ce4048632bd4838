"""`pixelpipe check`."""

from __future__ import annotations

import re
import statistics
import warnings
from collections.abc import Iterator
from typing import Annotated

import typer

from pixelpipe.cli.output import AsJson, as_options, counted, print_json, print_rows
from pixelpipe.cli.report import make_report
from pixelpipe.cli.sources import SourceArguments, reads_source
from pixelpipe.formats.problems import collecting
from pixelpipe.readers.annotations import MisfitWarning
from pixelpipe.storage.terminal import printable, warn
from pixelpipe.types import Json

_LISTED = 20


@reads_source
def check(
    source: SourceArguments,
    workers: Annotated[int | None, typer.Option(min=0, help="Threads; by default one for each usable core.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decode everything, and report bad files, duplicates, sizes, classes, and channel mean and std.

    The exit status is 1 if there are bad files, problems that stop a pipe, or annotations that do not fit.
    """
    with warnings.catch_warnings(record=True) as caught, collecting() as problems:
        warnings.simplefilter("always", MisfitWarning)
        try:
            pipe = source.images()
        except Exception:
            _print_problems(problems, as_json)
            raise
    misfits: dict[str, str] = {}
    for warning in caught:
        if isinstance(warning.message, MisfitWarning):
            misfits |= warning.message.causes
        else:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
    try:
        report = make_report(pipe, workers, misfits)
    except Exception:
        _print_problems(problems, as_json)
        raise
    if problems:
        report["problems"] = _in_options(problems)
    for field, classes in report.get("masks", {}).items():
        if {one["class"] for one in classes} == {0, 255}:
            warn(
                f"{field} holds only 0 and 255, and losses are usually told to ignore 255; to make it class 1, read it "
                "with palette=[0, 255]"
            )
    if as_json:
        print_json(report)
    else:
        print_rows(_overview(report))
        _print_classes(report["classes"])
        groups = sorted(report["duplicates"], key=lambda group: group["same_label"])
        _print_list("duplicates", [_describe(group) for group in groups[:_LISTED]], len(groups))
        for field, classes in report.get("masks", {}).items():
            _print_masks(field, classes)
        for name, title in (("losses", "lost in decoding to 8-bit colour"), ("misfits", "annotations that do not fit")):
            found = report.get(name, [])
            _print_list(title, [": ".join(one.values()) for one in found[:_LISTED]], len(found))
        _print_list("bad files", [f"{bad['key']}: {bad['error']}" for bad in report["bad"]], len(report["bad"]))
        _print_problems(problems, as_json)
    if report["bad"] or "misfits" in report or problems:
        raise typer.Exit(1)


def _in_options(problems: list[str]) -> list[str]:
    return list(dict.fromkeys(map(as_options, problems)))


def _print_problems(problems: list[str], as_json: bool) -> None:
    if problems and as_json:
        print_json({"problems": _in_options(problems)})
        return
    alike: dict[str, list[str]] = {}  # by their advice, so that one in every file does not bury the others
    for problem in (found := _in_options(problems)):
        alike.setdefault(re.sub(r"\d+", "", problem)[-30:], []).append(problem)
    _print_list("problems that stop a pipe", [one for group in alike.values() for one in group[:_LISTED]], len(found))


def _overview(report: dict[str, Json]) -> Iterator[tuple[str, str]]:
    copies = sum(len(group["keys"]) - 1 for group in report["duplicates"])
    yield (
        "samples",
        f"{report['samples']:,}, with {counted(len(report['bad']), 'bad file')} and {counted(copies, 'duplicate')}",
    )
    if report["formats"]:
        yield "formats", ", ".join(f"{count:,} {kind}" for kind, count in report["formats"].items())
        for side in ("width", "height"):
            yield side, "{min} to {max}, median {median}".format(**report[side])
    if report["mean"]:
        for moment in ("mean", "std"):
            yield moment, f"[{', '.join(f'{value:.4f}' for value in report[moment])}]"


def _print_classes(classes: dict[str, int]) -> None:
    if not classes:
        return
    ranked, total = sorted(classes.items(), key=lambda item: -item[1]), sum(classes.values())
    most, least, median = ranked[0][1], ranked[-1][1], statistics.median_low(classes.values())
    print(f"\nclasses: {len(classes):,}, of {least:,} to {most:,} each, median {median:,}")
    rows = [(name, f"{count:>{len(f'{most:,}')},}", f"{count / total:6.1%}") for name, count in ranked]
    print_rows(rows if len(rows) <= _LISTED else [*rows[:5], ("…", "", ""), *rows[-5:]], indent=2)


def _print_masks(field: str, classes: list[dict[str, Json]]) -> None:
    total = sum(one["pixels"] for one in classes)
    print(f"\nclasses in {printable(field)}: {len(classes):,}")
    rows = [
        (one["class"], one["name"] or "", counted(one["images"], "image"), f"{one['pixels'] / total:6.1%} of pixels")
        for one in classes
    ]
    print_rows(rows if len(rows) <= 2 * _LISTED else [*rows[:_LISTED], ("…", "", "", ""), *rows[-5:]], indent=2)


def _describe(group: dict[str, Json]) -> str:
    more = f" and {len(group['keys']) - 4:,} more" if len(group["keys"]) > 4 else ""
    return " = ".join(group["keys"][:4]) + more + ("" if group["same_label"] else "  (with different labels)")


def _print_list(title: str, lines: list[str], total: int) -> None:
    if lines:
        print(f"\n{title}:", *(f"  {printable(line)}" for line in lines), sep="\n")
    if total > len(lines):
        print(f"  and {total - len(lines):,} more, which --json lists")
