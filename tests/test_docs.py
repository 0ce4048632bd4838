import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

import pixelpipe as pp
from tests.launch import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """The label and the text of each code block, but for sketches and printed output."""
    found = re.findall(r"^ *```(.*?)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(label, text) for label, text in found if label != "text" and not label.endswith('title="sketch"')]


def program(page):
    """All of a page's blocks as one script. Commands run in its process too, since starting one takes seconds."""
    lines = []
    for label, text in blocks(page):
        assert label in ("python", "sh"), f"{page.name} has a block labelled {label!r}"
        for words in (shlex.split(line, comments=True) for line in text.splitlines() if label == "sh"):
            assert words[0] == "pixelpipe", words
            lines.append(f"import pixelpipe.cli; assert pixelpipe.cli.main({words[1:]}) == 0")
        lines += [text] * (label == "python")
    return "\n".join(lines)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("sample-files"))
        runpy.run_path(str(ROOT / "examples/sample_files.py"), run_name="__main__")
    return folder


def run(script, sample_files, folder):
    shutil.copytree(sample_files, folder, dirs_exist_ok=True)
    (folder / "page.py").write_text(script)
    offline = os.environ | {"PIXELPIPE_OFFLINE": "1"}
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=folder, env=offline, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_block_that_is_no_sketch_runs(page, sample_files, tmp_path):
    run(program(page), sample_files, tmp_path)


@pytest.mark.slow
def test_the_example_of_a_dataset_of_ones_own_gives_its_labels(sample_files, tmp_path):
    printed = run((ROOT / "examples/own_dataset.py").read_text(), sample_files, tmp_path)
    assert printed == "{'photos/train/cat/1.jpg': 1, 'photos/train/dog/2.jpg': 0}\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_api_page_lists_every_public_name_and_variable():
    listed = set(re.findall(r"`(?:\w+\.)?(\w+)`", (ROOT / "docs/api.md").read_text()))
    public = {name for module in (pp, pp.datasets, pp.datasets.utils, pp.formats) for name in module.__all__}
    public |= {name for kind in (pp.Pipe, pp.Loader) for name in vars(kind) if not name.startswith("_")}
    for source in ROOT.glob("src/**/*.py"):
        public.update(re.findall(r"PIXELPIPE_[A-Z_]+", source.read_text()))
    assert public <= listed, public - listed


def test_every_public_name_has_a_docstring():
    modules = (pp, pp.datasets, pp.datasets.utils, pp.formats, pp.transforms, pp.transforms.functional)
    public = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    for kind in (pp.Pipe, pp.Loader, pp.datasets.utils.Dataset):
        members = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
        public |= {f"{kind.__name__}.{name}": value for name, value in members.items() if value is not None}
    assert not [name for name, value in public.items() if not value.__doc__]
