"""Text-to-image training as SDXL does it: each batch has one shape, and the model is told each image's size and crop.

python examples/aspect_buckets.py photos/ --side 1024

The folder holds images and a metadata.jsonl, with a line for each such as {"file_name": "cat.jpg", "text": "a cat"}.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T


def bucket_sizes(side: int) -> list[tuple[int, int]]:
    """Heights and widths with about the area of a square of this side, from 1:4 to 4:1, in steps of a sixteenth."""
    step = side // 16
    wide = [(rows * step, round(256 / rows) * step) for rows in range(8, 17)]
    return sorted({*wide, *(size[::-1] for size in wide)})


def loader(folder: Path, side: int, batch_size: int) -> pp.Loader:
    photos = pp.folder(folder, labels=False, metadata=folder / "metadata.jsonl")
    crop = T.BucketCrop(bucket_sizes(side))
    recipe = T.Compose([crop, T.ToDtype(torch.float32, scale=True), T.Normalize([0.5] * 3, [0.5] * 3)])
    buckets = crop.buckets(photos.sizes())  # from the files' headers
    return pp.Loader(photos.transform(recipe, record=True), batch_size, shuffle=True, group_by=buckets)


def time_ids(batch: dict[str, Any]) -> torch.Tensor:
    """SDXL's six numbers for each image: its original size, the crop's top and left after resizing, and its size."""
    matrix = batch["to_original"]
    corner = torch.stack([matrix[:, 1, 2] / matrix[:, 1, 1], matrix[:, 0, 2] / matrix[:, 0, 0]], 1).round()
    size = torch.tensor(batch["image"].shape[2:]).expand(len(matrix), 2)
    return torch.cat([batch["original_size"], corner, size], 1).float()


class Denoiser(nn.Module):
    """A stand-in for the real model, which would also be given `batch["text"]`."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.conditions, self.last = nn.Conv2d(3, 8, 3, 1, 1), nn.Linear(6, 8), nn.Conv2d(8, 3, 3, 1, 1)

    def forward(self, noisy: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return self.last((self.first(noisy) + self.conditions(ids.log1p())[..., None, None]).relu())


def train(folder: Path, side: int, batch_size: int, epochs: int) -> float:
    batches, model, loss = loader(folder, side, batch_size), Denoiser(), torch.zeros(())
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for epoch in range(epochs):
        for batch in batches:
            noise = torch.randn_like(batch["image"])
            loss = nn.functional.mse_loss(model(batch["image"] + noise, time_ids(batch)), noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: {len(batches)} steps, loss {loss.item():.3f}")
    return loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=256, help="of the square bucket")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=2)
    train(**vars(parser.parse_args()))
