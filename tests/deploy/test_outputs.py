"""A `.pt2` file returns only types that every process knows."""

from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import pytest
import torch

import pixelpipe as pp

Pair = namedtuple("Pair", ["scores", "more"])


class Scores(OrderedDict):
    pass


@dataclass
class Record:
    scores: torch.Tensor
    more: tuple


class Model(torch.nn.Module):
    def __init__(self, output):
        super().__init__()
        self.output = output

    def forward(self, values):
        return self.output(scores=values + 1, more=(values * 2,))


@pytest.mark.parametrize("output", [Scores, Pair, Record])
def test_a_class_of_the_models_own_becomes_a_dict(tmp_path, output):
    model, values = Model(output), torch.rand(3, 4)
    result = torch.export.load(pp.export(model, tmp_path / "model.pt2", example=values)).module()(values)
    assert (type(result), type(model(values))) == (dict, output)
    torch.testing.assert_close(result, {"scores": values + 1, "more": (values * 2,)})


def test_any_other_object_is_refused(tmp_path):
    with pytest.raises(TypeError, match="output holds a object"):
        pp.export(Model(lambda **_: object()), tmp_path / "model.pt2", example=torch.rand(3, 4))
