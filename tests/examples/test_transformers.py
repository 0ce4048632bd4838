import importlib

import pytest
import torch
from transformers import Trainer, TrainingArguments, default_data_collator

import pixelpipe as pp
from tests.launch import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def trained(trainer, field, resume=None):
    """One field of each batch that it trains on."""
    steps, step = [], trainer.training_step
    trainer.training_step = lambda model, batch, *rest: steps.append(batch[field].tolist()) or step(model, batch, *rest)
    trainer.train(resume)
    return steps


def test_the_example_trains_shuffled_evaluates_and_resumes_within_an_epoch(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = importlib.import_module("train_transformers")
    first, second = (example.trainer(str(tmp_path), 2, 2, 41, disable_tqdm=True) for _ in "ab")
    whole = trained(first, "labels")
    assert list(map(len, whole)) == [16, 16, 9] * 2
    assert whole[:3] != whole[3:]
    assert first.evaluate()["eval_images"] == 41
    assert trained(second, "labels", str(tmp_path / "checkpoint-4")) == whole[4:]


class Echo(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, number, labels):
        return {"loss": self.weight * 1, "logits": number}


SORTED = pp.Pipe({"number": list(range(60)), "label": [number // 20 for number in range(60)]})


def trainer(folder, pipe, **options):
    options = {"max_steps": 10, "save_steps": 7, "per_device_train_batch_size": 12, "use_cpu": True} | options
    arguments = TrainingArguments(folder, report_to="none", disable_tqdm=True, **options)
    return Trainer(Echo(), arguments, default_data_collator, pipe)


def test_a_pipe_that_is_given_as_it_is_gets_shuffled_for_training_only(tmp_path):
    first = trainer(tmp_path, SORTED)
    whole = trained(first, "number")
    assert [sorted(x for batch in epoch for x in batch) for epoch in (whole[:5], whole[5:])] == [list(range(60))] * 2
    assert whole[:5] != whole[5:]
    assert all(len({x // 20 for x in batch}) > 1 for batch in whole)
    assert first.predict(SORTED).predictions.tolist() == list(range(60))
    assert trained(trainer(tmp_path, SORTED), "number", str(tmp_path / "checkpoint-7")) == whole[7:]
    stream = trained(trainer(tmp_path, SORTED.filter(bool), max_steps=2), "number")
    assert all(len({x // 20 for x in batch}) > 1 for batch in stream)


@pytest.mark.parametrize(("method", "persistent"), [("spawn", False), ("fork", True)])
def test_a_pipe_in_workers_that_cannot_see_the_trainer_is_refused(tmp_path, method, persistent):
    options = {"dataloader_multiprocessing_context": method, "dataloader_persistent_workers": persistent}
    with pytest.raises(ValueError, match=r"pipe\.as_dataset\(\)"):
        trainer(tmp_path, SORTED, dataloader_num_workers=2, **options).train()


def test_a_pipe_in_forked_workers_is_shuffled_anew_in_each_epoch(tmp_path):
    options = {"dataloader_multiprocessing_context": "fork", "dataloader_num_workers": 1}
    whole = trained(trainer(tmp_path, SORTED, **options), "number")
    assert whole[:5] != whole[5:]
    assert sorted(x for batch in whole[5:] for x in batch) == list(range(60))
