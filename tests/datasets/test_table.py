"""The table in docs/datasets.md. `python -m tests.datasets.test_table` writes it again."""

import re
from pathlib import Path

from pixelpipe import datasets
from tests.datasets.test_contract import EXPECTED

PAGE = Path(__file__).parents[2] / "docs/datasets.md"
TABLE = re.compile(r"^\| name \| options .*\n(?:\|.*\n)*", re.MULTILINE)
# What test_real_files.py reads of the publishers' own files.
REAL = {
    "cifar10": "class names",
    "cifar100": "class names",
    "coco": "50 images of val2017, with instances, keypoints and captions",
    "emnist": "class names, and the labels of `letters`",
    "fashion-mnist": "training labels",
    "imagenet": "200 training images",
    "kmnist": "training labels",
    "mnist": "the test set, and training labels",
    "qmnist": "labels",
    "stl10": "class names, training labels and folds",
    "voc": "50 images with their XML, and 2 masks",
}


def row(name, shown):
    """A dataset's line, whose last cell is written on the page and kept."""
    info = datasets.info(name)
    options = [
        f"`{option}`: {', '.join(map(str, values))}" for option, values in info.valid_options.items() if len(values) > 1
    ]
    fields = "label" if name == "shapes" else EXPECTED[name][1]
    title = f"[{name}]({info.homepage})" if info.homepage else name
    written = re.search(rf"^\| \[?{name}[] ].*\|(.*)\|$", shown, re.MULTILINE)
    cells = title, "<br>".join(options), str(len(info.categories)), ", ".join(fields.split()), REAL.get(name, "")
    return "".join(f"| {cell} " if cell else "| " for cell in cells) + f"|{written[1] if written else ' '}|\n"


def table(shown):
    head = "| name | options (default first) | categories | fields beside `image` | real files tested | to know |\n"
    return head + "|---|---|---|---|---|---|\n" + "".join(row(name, shown) for name in datasets.list())


def test_the_docs_table_is_up_to_date():
    shown = TABLE.search(PAGE.read_text())[0]
    assert shown == table(shown), "run: python -m tests.datasets.test_table"


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda found: table(found[0]), PAGE.read_text()))
