"""Pipes that are built up in a loop."""

import pickle

import numpy as np
import pytest

import pixelpipe as pp
from pixelpipe.pipes import nesting


def numbered(*labels):
    return pp.Pipe({"label": np.array(labels)})


def following(label):
    return label + 1


def is_labelled(sample):
    return "label" in sample


# Each has a round for a pipe, and the same round for a list of its labels.
ROUNDS = {
    "subset": (lambda pipe: pipe.subset(np.roll(np.arange(len(pipe)), 1)), lambda labels: labels[-1:] + labels[:-1]),
    "slice": (lambda pipe: pipe[::-1].take(999), lambda labels: labels[::-1]),
    "map": (lambda pipe: pipe.map(following, field="label"), lambda labels: [label + 1 for label in labels]),
    "queue": (
        lambda pipe: (pipe + numbered(0)).map(following, field="label")[1:],
        lambda labels: [label + 1 for label in [*labels, 0]][1:],
    ),
    "stream take": (lambda pipe: (pipe.filter(bool) if pipe._indexed else pipe).take(4), lambda labels: labels[:4]),
    "stream sum": (lambda pipe: (pipe + numbered(7)).filter(is_labelled), lambda labels: [*labels, 7]),
}


@pytest.mark.parametrize(("name", "rounds"), list(zip(ROUNDS, [1001, 1001, 1001, 201, 1001, 201], strict=True)))
def test_many_rounds_give_what_they_do_to_a_list(name, rounds):
    pipe, labels = numbered(3, 1, 4, 1, 5), [3, 1, 4, 1, 5]
    for _ in range(rounds):
        pipe, labels = ROUNDS[name][0](pipe), ROUNDS[name][1](labels)
    assert [sample["label"] for sample in pickle.loads(pickle.dumps(pipe))] == labels
    assert [label for batch in pp.Loader(pipe, 64) for label in batch["label"].tolist()] == labels
    assert pipe.explain().splitlines()[0].endswith("samples, indexed" if pipe._indexed else "a stream")


def test_flattening_keeps_the_order_and_the_checkpoints(monkeypatch):
    def loader():
        pipe = pp.mix([numbered(*range(9)), numbered(50, 51)])
        for seed in range(14):
            pipe = (pipe + numbered(100, 200, 300)[1:]).map(following, field="label").shuffle(seed)
        return pp.Loader(pipe, 4, shuffle=True, num_workers=0)

    flat = loader()
    monkeypatch.setattr(nesting, "_DEEP", 99)
    deep = loader()
    assert flat._pipe._node.depth < 24 < deep._pipe._node.depth and flat.state_dict() == deep.state_dict()
    for _ in range(3):
        assert [batch["label"].tolist() for batch in flat] == [batch["label"].tolist() for batch in deep]


def test_what_cannot_be_flattened_works_until_it_is_refused():
    pipe = numbered(0)
    with pytest.raises(ValueError, match="nested over 80 deep"):
        for label in range(1, 99):
            pipe = pp.mix([pipe, numbered(label)], [label, 1])
    labels = next(iter(pp.Loader(pickle.loads(pickle.dumps(pipe)), 99)))["label"]
    assert sorted(labels.tolist()) == list(range(40))
