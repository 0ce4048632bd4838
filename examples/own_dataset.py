"""Registers a dataset by name: a zip of photos with a CSV file of labels, as examples/sample_files.py makes them.

python examples/own_dataset.py
"""

import csv
from functools import partial

from pixelpipe import datasets
from pixelpipe.datasets.utils import Dataset, DatasetInfo, LocalResource


def to_sample(labels, member):
    """The stream is passed on unread, so that decoding is fused with the transforms."""
    name, stream = member
    return {"__key__": name, "image": stream, "label": labels[name]}


@datasets.register
class Pets(Dataset):
    info = DatasetInfo("pets", categories=["black", "tabby"])

    def resources(self, config):
        return [LocalResource("photos.zip"), LocalResource("labels.csv")]  # or HttpResource(url, sha256=...)

    def _make_datapipe(self, resource_dps, *, config, shuffler, decoder):
        photos, table = resource_dps
        rows = csv.DictReader(table[0][1].read().decode("utf-8-sig").splitlines())
        labels = {f"photos/train/{row['photo']}": self.info.categories.index(row["coat"]) for row in rows}
        samples = photos.subset(lambda member: member[0] in labels).map(partial(to_sample, labels))
        return shuffler(samples).decode(decoder)


if __name__ == "__main__":
    print({sample["__key__"]: sample["label"] for sample in datasets.load("pets")})
