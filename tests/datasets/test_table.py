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


def row(name):
    info = datasets.info(name)
    options = [
        f"`{option}`: {', '.join(map(str, values))}" for option, values in info.valid_options.items() if len(values) > 1
    ]
    if name == "shapes":
        fields, checked = "label", "synthetic"
    else:
        fields, checked = (
            EXPECTED[name][1],
            f"the publisher's files in part: {REAL[name]}" if name in REAL else "a stand-in",
        )
    title = f"[{name}]({info.homepage})" if info.homepage else name
    cells = title, "<br>".join(options), str(len(info.categories)), ", ".join(fields.split()), checked
    return f"| {' | '.join(cells)} |\n"


def table():
    head = (
        "| name | options (default first) | categories | fields beside `image` | checked on |\n|---|---|---|---|---|\n"
    )
    return head + "".join(map(row, datasets.list()))


def test_the_docs_table_is_up_to_date():
    assert TABLE.search(PAGE.read_text())[0] == table(), "run: python -m tests.datasets.test_table"


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: table(), PAGE.read_text()))
