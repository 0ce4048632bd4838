"""Tables as the `datasets` package writes them."""

import numpy as np
import pytest
import torch

from tests.samples import picture
from tests.storage.fixtures import hub, server  # noqa: F401

COUNT, NAMES = 60, ["ant", "bee", "cat", "dog"]
LABELS = [number * len(NAMES) // COUNT for number in range(COUNT)]  # sorted by class, as on the Hub


def pixels(image):
    return torch.from_numpy(np.array(image.convert("RGB")).transpose(2, 0, 1))


@pytest.fixture(scope="session")
def hf():
    datasets = pytest.importorskip("datasets")
    datasets.disable_progress_bars()
    return datasets


@pytest.fixture(scope="session")
def dataset(hf):
    images = [{"bytes": picture(n, "PNG" if n % 10 == 9 else "JPEG"), "path": f"{n}.jpg"} for n in range(COUNT)]
    columns = {"image": images, "label": LABELS, "text": [f"a photo of {n}" for n in range(COUNT)]}
    features = hf.Features(image=hf.Image(), label=hf.ClassLabel(names=NAMES), text=hf.Value("string"))
    return hf.Dataset.from_dict(columns, features)


@pytest.fixture(scope="session")
def repository(dataset, tmp_path_factory):
    """The Hub's layout. Tests must not change it."""
    root = tmp_path_factory.mktemp("repository")
    for number in range(4):
        dataset.shard(4, number).to_parquet(root / f"data/train-{number:05}-of-00004.parquet", batch_size=6)
    dataset.select(range(5)).to_parquet(root / "data/test-00000-of-00001.parquet")
    return root
