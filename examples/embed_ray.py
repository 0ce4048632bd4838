"""Embeds every image in Parquet files with a timm model, through Ray Data, and lists the rows that are bad.

OUT/status=good/ gets each row's key and embedding, and OUT/status=bad/ the key and error of each other row.
Needs `pip install 'ray[data]' timm`, which downloads the model on first use. To run on a cluster, set RAY_ADDRESS.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import ray
import timm
import torch

import pixelpipe as pp


class Embed:
    """One of Ray's actors. It uses only the cores that Ray has set aside for it."""

    def __init__(self, options):
        torch.set_num_threads(options.cpus)
        torch.manual_seed(0)  # so that untrained models agree
        self.options, self.device = options, "cuda" if options.gpus else "cpu"
        self.model = timm.create_model(options.model, pretrained=not options.untrained, num_classes=0)
        self.model.eval().to(self.device)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))

    @torch.inference_mode()
    def __call__(self, table):
        key, column = self.options.key, table[self.options.column]
        images, errors = pp.read(column, self.transform, num_workers=self.options.cpus, return_errors=True)
        vectors = iter(self.model(images.to(self.device)).cpu().numpy() if len(images) else np.empty(0))
        rows = range(len(table))
        return pa.table(
            {
                key: table[key],
                "embedding": pa.array(
                    [None if row in errors else next(vectors) for row in rows], pa.list_(pa.float32())
                ),
                "error": pa.array([str(errors[row]) if row in errors else None for row in rows], pa.string()),
                "status": ["bad" if row in errors else "good" for row in rows],
            }
        )


def main(options):
    data = ray.data.read_parquet(options.source).select_columns([options.key, options.column])
    embedded = data.map_batches(
        Embed,
        fn_constructor_args=[options],
        batch_format="pyarrow",
        batch_size=options.batch_size,
        num_cpus=options.cpus,
        num_gpus=options.gpus,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=options.actors),
    )
    embedded.write_parquet(str(options.out.resolve()), partition_cols=["status"])

    written = pyarrow.dataset.dataset(options.out, partitioning="hive")
    bad = written.to_table([options.key, "error"], filter=pyarrow.dataset.field("status") == "bad")
    print(f"{written.count_rows() - len(bad):,} rows embedded, and {len(bad):,} bad")
    for row in bad.slice(0, 20).to_pylist():
        print(f"  {row[options.key]!r}: {row['error']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="a Parquet file, or a folder of them")
    parser.add_argument("out", type=Path, help="a new folder, on a disk that every node shares")
    parser.add_argument("--column", default="image", help="of bytes, paths, or Hugging Face's images (default: image)")
    parser.add_argument("--key", default="id", help="the column that names each row (default: id)")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="any of timm's (default: resnet18.a1_in1k)")
    parser.add_argument("--untrained", action="store_true", help="use random weights, and download nothing")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--actors", type=int, help="the most copies of the model (default: as many as fit)")
    parser.add_argument("--cpus", type=int, default=1, help="cores for each copy (default: 1)")
    parser.add_argument("--gpus", type=float, default=0, help="GPUs for each copy (default: 0)")
    arguments = parser.parse_args()
    if arguments.out.exists() and any(arguments.out.iterdir()):
        sys.exit(f"{arguments.out} is not empty, and its rows would be mixed with the new ones")
    main(arguments)
