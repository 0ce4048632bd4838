import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import RandomSampler

import pixelpipe as pp
from tests.examples.recording import Recording, trainer

pytestmark = pytest.mark.filterwarnings("ignore")

STREAM = pp.Pipe(range(14)).filter(lambda x: x % 4)  # three steps
LOADERS = {
    "stream": lambda: pp.Loader(STREAM, 4, shuffle=True, num_workers=0),
    "short epochs": lambda: pp.Loader(STREAM + STREAM.map(abs), 2, steps_per_epoch=3, num_workers=0),
    "sampler": lambda: pp.Loader(range(10), 4, sampler=RandomSampler(range(10)), num_workers=0),
}
SAVING = {
    "each step": {"every_n_train_steps": 1},
    "each epoch": {"save_on_train_epoch_end": True},
    "each validation": {"save_on_train_epoch_end": False},
}


def fit(folder, name, resume=None, saving=None, validate=False, **options):
    module = Recording()
    callbacks = [] if saving is None else [ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)]
    validation = pp.Loader(STREAM, 8, num_workers=0) if validate else None
    trainer(folder, callbacks, **options).fit(module, LOADERS[name](), validation, ckpt_path=resume)
    return module.steps


def plain(name):
    loader = LOADERS[name]()
    return [(epoch, batch.tolist()) for epoch in range(3) for batch in loader]


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize(
    ("saving", "validate"), [*((it, True) for it in SAVING), ("each step", False), ("each epoch", False)]
)
def test_a_run_resumes_exactly_from_any_checkpoint(tmp_path, name, saving, validate):
    whole = fit(tmp_path, name, None, SAVING[saving], validate, max_epochs=3)
    assert whole == plain(name)
    for step in range(1, 7) if saving == "each step" else (3, 6):
        assert fit(tmp_path, name, tmp_path / f"step={step}.ckpt", None, validate, max_epochs=3) == whole[step:], step


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_run_that_max_steps_stopped_goes_on_with_the_same_batches(tmp_path, name, step):
    first = fit(tmp_path, name, None, SAVING["each epoch"], max_steps=step)
    rest = fit(tmp_path, name, tmp_path / f"step={step}.ckpt", max_steps=9)
    assert [batch for _, batch in first + rest] == [batch for _, batch in plain(name)]


def test_a_loader_that_lightning_cycles_or_that_a_hook_reads_moves_on_by_itself(tmp_path):
    class Looking(Recording):
        def on_train_epoch_end(self):
            looked.append(torch.cat(list(extra)).tolist() + torch.cat(list(extra)).tolist())

    looked, module = [], Looking(lambda batch: batch[1].tolist())
    short, extra, same = (pp.Loader(range(20), 20, shuffle=True, num_workers=0) for _ in range(3))
    trainer(tmp_path, max_epochs=1).fit(module, [pp.Loader(range(2), num_workers=0), short])
    orders = [next(iter(same)).tolist() for _ in "ab"]
    assert [batch for _, batch in module.steps] == orders
    assert looked == [orders[0] + orders[1]]
