"""The least Lightning module, which records what it is trained on."""

import lightning
import torch


class Recording(lightning.LightningModule):
    def __init__(self, read=torch.Tensor.tolist):
        super().__init__()
        self.weight, self.read, self.steps = torch.nn.Parameter(torch.zeros(())), read, []

    def training_step(self, batch):
        self.steps.append((self.current_epoch, self.read(batch)))
        return self.weight * 1

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(folder, callbacks=(), **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    return lightning.Trainer(
        default_root_dir=folder,
        accelerator="cpu",
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        **quiet,
        **options,
    )
