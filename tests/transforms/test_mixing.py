import pickle

import pytest
import torch

from pixelpipe import transforms as T

BATCH = {"image": torch.arange(4.0).reshape(4, 1, 1, 1).expand(4, 1, 20, 30), "label": torch.arange(4)}


@pytest.mark.parametrize("kind", [T.MixUp, T.CutMix])
def test_smoothing_spreads_a_share_of_each_label_and_changes_no_draw(kind):
    plain, smooth = (kind(num_classes=4, label_smoothing=share).forward_sample(BATCH, 3) for share in (0, 0.2))
    assert torch.equal(plain["image"], smooth["image"])
    torch.testing.assert_close(smooth["label"], plain["label"] * 0.8 + 0.05)


def test_a_batch_is_mixed_with_probability_p_and_else_only_smoothed():
    results = [T.MixUp(num_classes=4, label_smoothing=0.2, p=0.3).forward_sample(BATCH, seed) for seed in range(300)]
    spared = [result["label"] for result in results if torch.equal(result["image"], BATCH["image"])]
    assert 180 < len(spared) < 240
    assert all(torch.allclose(labels, torch.eye(4) * 0.8 + 0.05) for labels in spared)


def test_one_that_was_saved_without_these_arguments_always_mixes():
    old = T.MixUp(num_classes=4)
    expected = old.forward_sample(BATCH, 3)
    del old.p, old.label_smoothing
    torch.testing.assert_close(pickle.loads(pickle.dumps(old)).forward_sample(BATCH, 3), expected)
