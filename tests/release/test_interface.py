"""A program that was written against a release keeps working: names and flags may be added, and none may change."""

import json

import pytest

from tests.release import interface
from tests.release.pipes import RELEASES, stored

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")

# Defaults that have changed, each with its upgrade step in CHANGELOG.md.
_NEW_DEFAULTS = {(f"pixelpipe.{name}", "color"): "'auto'" for name in ("webdataset", "folder", "coco", "voc", "yolo")}
_NEW_DEFAULTS |= {("pixelpipe.Loader", name): "None" for name in ("seed", "processes")}
_NEW_DEFAULTS |= {(f"pixelpipe.{name}", "bits"): "'auto'" for name in ("Pipe.decode", "parquet", "read", "webdataset")}


def differences(before, now):
    """Why a call that fitted the parameters `before` might fail, or mean something else, `now`."""
    named = {parameter[0]: parameter for parameter in now}
    found = [f"{new[0]} is new and required" for new in now if len(new) == 2 and not new[1].startswith("VAR")]
    found = [line for line in found if line.split()[0] not in {old[0] for old in before}]
    for place, (name, kind, *default) in enumerate(before):
        if name not in named:
            found.append(f"{name} is gone")
        elif kind in _POSITIONAL and now[place][:2] != [name, kind]:
            found.append(f"{name} has moved")
        elif default and named[name][2:] != default:
            found.append(f"{name} has another default")
    return found


@pytest.mark.parametrize(
    "now",
    [
        [["a", "POSITIONAL_OR_KEYWORD"]],
        [["a", "POSITIONAL_OR_KEYWORD"], ["b", "KEYWORD_ONLY", "1"]],
        [["a", "POSITIONAL_OR_KEYWORD"], ["b", "POSITIONAL_OR_KEYWORD", "2"]],
        [["a", "POSITIONAL_OR_KEYWORD"], ["b", "POSITIONAL_OR_KEYWORD", "1"], ["c", "KEYWORD_ONLY"]],
    ],
)
def test_the_comparison_sees_a_break(now):
    assert differences([["a", "POSITIONAL_OR_KEYWORD"], ["b", "POSITIONAL_OR_KEYWORD", "1"]], now)


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_takes_the_calls_that_it_took(release):
    released, now = json.loads((stored(release) / "signatures.json").read_text()), interface.signatures()
    assert not released.keys() - now.keys()
    for (name, changed), default in _NEW_DEFAULTS.items():
        if name in released:
            released[name] = [[*old[:2], default] if old[0] == changed else old for old in released[name]]
    broken = {name: differences(before, now[name]) for name, before in released.items() if before is not None}
    assert not {name: why for name, why in broken.items() if why}


@pytest.mark.parametrize("release", RELEASES)
def test_every_command_takes_the_flags_that_it_took(release):
    now = interface.commands()
    for name, before in json.loads((stored(release) / "commands.json").read_text()).items():
        assert now[name]["arguments"][: len(before["arguments"])] == before["arguments"], name
        assert not any(required for required, _ in now[name]["arguments"][len(before["arguments"]) :]), name
        assert before["flags"].items() <= now[name]["flags"].items(), name
        assert set(now[name]["required"]) <= set(before["required"]), name
