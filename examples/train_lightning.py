"""Lightning on two ranks. It calls `set_epoch`, and keeps the Loader's state in its checkpoints, by itself.

python examples/train_lightning.py runs/ [--resume runs/step=40.ckpt]
"""

import argparse
from typing import Any

import lightning
import torch
from common import network, shapes
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from torch.nn.functional import cross_entropy

import pixelpipe as pp


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = network(classes)

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        return cross_entropy(self.network(batch["image"]), batch["label"])

    def validation_step(self, batch: dict[str, Any]) -> None:
        right = self.network(batch["image"]).argmax(1) == batch["label"]
        self.log("accuracy", right.float().mean(), batch_size=len(right), sync_dist=True, prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 3e-3)


def fit(folder: str, resume: str | None, epochs: int, every: int, limit: int | None, *callbacks: Callback) -> None:
    train, test = shapes(limit)
    checkpoints = [
        ModelCheckpoint(folder, "{step}", every_n_train_steps=every, save_top_k=-1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
    ]
    trainer = lightning.Trainer(
        devices=2, strategy="ddp", max_epochs=epochs, logger=False, callbacks=[*checkpoints, *callbacks]
    )
    loaders = pp.Loader(train, 16, shuffle=True, seed=0), pp.Loader(test, 64)
    trainer.fit(Classifier(len(train.categories)), *loaders, ckpt_path=resume)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where checkpoints go")
    parser.add_argument("--resume", help="a checkpoint to go on from")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--every", type=int, default=20, help="steps between checkpoints")
    parser.add_argument("--limit", type=int, help="use only this many images")
    fit(**vars(parser.parse_args()))
