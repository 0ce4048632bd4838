import subprocess
import sys

import pytest

import pixelpipe as pp
from tests.pipes.trees import make_tree

COMMANDS = ["list", "info", "download", "show", "check", "bench", "pack", "index", "cache"]


def test_the_module_runs_as_a_program_and_passes_on_its_status():
    done = subprocess.run([sys.executable, "-m", "pixelpipe", "info", "mnst"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "Did you mean 'mnist'?" in done.stderr


def test_help_lists_every_command_and_each_has_its_own(run):
    overview = run().out
    for command in COMMANDS:
        assert command in overview
        assert f"pixelpipe {command}" in run(command, "--help").out
    assert run("--version").out == f"pixelpipe {pp.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chek pets", "chek"),
        ("check", "pixelpipe check --help"),
        ("check pets --workers many", "--workers"),
        ("check shaps", "Did you mean 'shapes'?"),
        ("check ./gone/away", "no folder or archive './gone/away'"),
        ("check gone-{0..1}.tar", "gone-0.tar"),
        ("check pets/cat/1.jpg", "not a tar or a zip"),
        ("check pets --split val", "--split is for a dataset"),
        ("check pets --labels a.csv --no-labels", "only one of"),
        ("check shapes --split tset", "Did you mean 'test'?"),
        ("check shapes -O split", "NAME=VALUE"),
        ("show pets --recipe trian", "Did you mean 'train'?"),
        ("show pets -o sheet", ".png"),
        ("index pets", "no shards"),
        ("index a.tar -o index.txt", ".json"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(run, pets, arguments, message):
    result = run(*arguments.split(), status=2)
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert result.err.startswith("error: ")
    assert message in result.err


def test_debug_adds_the_traceback(run):
    assert "Traceback" in run("--debug", "info", "nothing", status=2).err


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line_and_leaves_the_json_clean(run, pets):
    result = run("check", make_tree(pets, ["cow/"]), "--json")
    assert result.json["classes"] == {"cat": 3, "cow": 0, "dog": 1}
    assert result.err.startswith("warning: ")
    assert result.err.count("\n") == 1


def test_names_are_printed_as_text(run, pets):
    (pets / "cat/[red]\x1b[2J.jpg").write_bytes(b"")
    assert "cat/[red]\\x1b[2J.jpg" in (out := run("check", pets, status=1).out)
    assert "\x1b" not in out
