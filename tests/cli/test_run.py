import json
import os
import signal
import subprocess
import sys

import pytest
from PIL import Image

from tests import launch

SCRIPT = """
import json, os, sys
early = sorted(name for name in ("torch", "pixelpipe") if name in sys.modules)
import torch
from PIL import Image


def load(paths):
    return [type(Image.open(path)).__module__ for path in paths]


if __name__ == "__main__":
    state = torch.get_rng_state()
    loader = torch.utils.data.DataLoader([sys.argv[1]], collate_fn=load, generator=torch.Generator())
    seen = {"modules": list(loader), "arguments": sys.argv[2:], "early": early, "site": os.environ.get("SITE")}
    seen["drew"] = not torch.equal(state, torch.get_rng_state())
    print(json.dumps(seen | {"path": sys.path[0]}), flush=True)
    if "wait" in sys.argv:
        sys.stdin.read()
    sys.exit(int(os.environ.get("STATUS", 0)))
"""
PATCHED = """
import sys, torch
from PIL import Image
import pixelpipe as pp

loader = torch.utils.data.DataLoader(sys.argv[1:], collate_fn=lambda paths: type(Image.open(paths[0])).__module__)
print(*loader)
pp.patch()
pp.patch()
forked = {"num_workers": 1, "multiprocessing_context": "fork"}
print(*loader, *torch.utils.data.DataLoader(sys.argv[1:], collate_fn=loader.collate_fn, **forked))
"""
RUN = [sys.executable, "-m", "pixelpipe", "run"]
DEFERRED = [["pixelpipe.deferred.images"]]


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    return tmp_path / "train.py"


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.jpg")
    return str(tmp_path / "photo.jpg")


def test_a_script_gets_its_arguments_and_gives_its_status(script, photo, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import os; os.environ['SITE'] = 'ran'")
    arguments = ["--help", "-m", "two words", "--", "$HOME", "--debug"]
    variables = os.environ | {"STATUS": "7", "PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([*RUN, script, photo, *arguments], env=variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (7, "")
    expected = {"modules": DEFERRED, "arguments": arguments, "early": [], "site": "ran", "drew": False}
    assert json.loads(result.stdout) == expected | {"path": str(tmp_path)}


def test_a_module_gets_signals(script, photo):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*RUN, "-m", "train", photo, "wait"], cwd=script.parent, **pipes) as process:
        assert json.loads(process.stdout.readline())["modules"] == DEFERRED
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "accelerate"])
def test_it_works_under_a_launcher(script, photo, launcher):
    arguments = ["-m", "pixelpipe", "run", script, photo]
    command = launch.torchrun_command(launch.free_port(), 1, *arguments)
    if launcher == "accelerate":
        command = [sys.executable, "-m", "accelerate.commands.launch", "--cpu", "--num_processes=1", *arguments]
    result = subprocess.run(command, env=launch._environment(), capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["modules"] == DEFERRED


def test_patch_reaches_every_loader_and_importing_reaches_none(photo):
    result = subprocess.run([sys.executable, "-c", PATCHED, photo], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["PIL.JpegImagePlugin", *DEFERRED[0] * 2]
