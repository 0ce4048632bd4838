"""Runs the Lightning example whole, and then from several of its checkpoints, recording what each rank trains on."""

import json
import os
import sys
from pathlib import Path

from lightning.pytorch.callbacks import Callback
from train_lightning import fit


class Recorder(Callback):
    def __init__(self):
        self.steps, self.validated = [], []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.steps.append([trainer.current_epoch, batch["__key__"], float(batch["image"].sum())])

    def on_validation_start(self, trainer, module):
        self.validated = []

    def on_validation_batch_start(self, trainer, module, batch, index):
        self.validated += batch["__key__"]


if __name__ == "__main__":
    work, runs = Path(sys.argv[1]), {}
    for name in ["whole", *sys.argv[2:]]:
        recorder = Recorder()
        fit(str(work / name), None if name == "whole" else str(work / "whole" / f"{name}.ckpt"), 3, 2, 101, recorder)
        runs[name] = {"steps": recorder.steps, "validated": recorder.validated}
    (work / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))
