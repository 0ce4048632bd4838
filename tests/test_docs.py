import re
import subprocess
import sys

import pytest

import pixelpipe as pp
from tests.launch import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "page.py").write_text("\n".join(examples(page)))
    monkeypatch.setenv("PIXELPIPE_OFFLINE", "1")
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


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
