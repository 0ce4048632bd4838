import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pixelpipe.order.keys import derive, fold, unit
from pixelpipe.order.permutation import Permutation


def whole(size, key):
    return Permutation(size, key)[np.arange(size)]


@pytest.mark.parametrize("size", [0, 1, 2, 4096, 4097, 4225, 4226, 65_536, 65_537, 262_145, 1_281_167])
def test_a_permutation_holds_each_index_once(size):
    assert np.array_equal(np.sort(whole(size, derive(size))), np.arange(size))


@given(st.integers(0, 30_000), st.integers(-(2**63), 2**63 - 1))
def test_any_size_and_key_give_a_bijection(size, key):
    assert np.array_equal(np.sort(whole(size, key)), np.arange(size))


@pytest.mark.parametrize("size", [10, 5000])
def test_each_index_and_each_gap_between_neighbours_is_equally_likely(size):
    pairs = np.array([Permutation(size, derive(trial))[np.arange(2)] for trial in range(4000)])
    gaps = (pairs[:, 1] - pairs[:, 0]) % size - 1
    for values, span in ((pairs[:, 0], size), (gaps, size - 1)):
        bins = min(span, 50)
        expected = np.bincount(np.arange(span) * bins // span) / span * len(values)
        assert stats.chisquare(np.bincount(values * bins // span, minlength=bins), expected).pvalue > 0.001


def test_batches_of_class_sorted_data_hold_as_many_classes_as_a_true_shuffle():
    size, per_class, batch = 1_280_000, 1280, 256

    def classes_per_batch(order):
        return np.array([len(set(row)) for row in (order[: 2000 * batch] // per_class).reshape(-1, batch).tolist()])

    ours, true = (
        classes_per_batch(whole(size, derive(0))),
        classes_per_batch(np.random.default_rng(0).permutation(size)),
    )
    assert stats.ttest_ind(ours, true).pvalue > 0.001
    assert ours.std() == pytest.approx(true.std(), rel=0.1)


def test_fold_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # its first outputs from seed 1234567
    assert fold(1234567, np.arange(3)).view(np.uint64).tolist() == published


def test_seed_and_epoch_do_not_trade_off():
    assert len({derive(0, 1, "order"), derive(1, 0, "order"), derive(0, 1, "samples"), derive(1, "order")}) == 4


def test_unit_stays_below_one():
    assert unit(np.array([0, -1, 2**63 - 1])).tolist() == [0.0, 1 - 2**-53, 1 - 2**-53]
