import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelpipe.order.steps import Steps

shapes = st.tuples(st.integers(0, 300), st.integers(1, 9), st.integers(1, 8), st.integers(1, 6))


def table(steps):
    return [[steps.positions(step, rank).tolist() for rank in range(steps.world)] for step in range(len(steps))]


def flat(rows):
    return [position for row in rows for part in row for position in part]


@settings(max_examples=400)
@given(shapes)
def test_every_position_comes_once_in_equal_steps_wherever_that_can_be(shape):
    size, batch, world, lanes = shape
    steps = Steps(0, size, batch, world, lanes=lanes)
    rows = table(steps)
    assert sorted(flat(rows)) == list(range(size))
    assert all(len(part) <= batch for row in rows for part in row)
    assert all(len(part) == batch for row in rows[:-2] for part in row)
    possible = size >= len(steps) * world
    assert all(part for row in rows for part in row) == possible == (not steps.uneven)
    assert [steps.taken_by(rank) for rank in range(world)] == [sum(bool(row[r]) for row in rows) for r in range(world)]


@settings(max_examples=400)
@given(shapes, st.integers(1, 9), st.integers(1, 8), st.data())
def test_stopping_anywhere_and_going_on_at_another_size_loses_and_repeats_nothing(shape, batch, world, data):
    first = Steps(0, *shape[:3], lanes=shape[3])
    stop = data.draw(st.integers(0, len(first)))
    second = Steps(first.edge(stop), first.stop, batch, world, lanes=first.lanes)
    assert sorted(flat(table(first)[:stop] + table(second))) == list(range(first.stop))
    assert table(Steps(first.edge(stop), *shape[:3], lanes=shape[3])) == table(first)[stop:]


@given(st.integers(0, 400), st.integers(1, 7), st.sampled_from([2, 3, 4, 6, 12]))
def test_global_batches_do_not_depend_on_the_number_of_ranks(size, lanes, world):
    one, many = table(Steps(0, size, 24, 1, lanes=lanes)), table(Steps(0, size, 24 // world, world, lanes=lanes))
    assert [flat([row]) for row in one[:-2]] == [flat([row]) for row in many[:-2]]


def test_drop_last_leaves_only_full_global_batches():
    assert np.array(table(Steps(0, 25, 4, 2, drop_last=True))).shape == (3, 2, 4)


@given(st.integers(0, 400), st.integers(0, 50))
def test_ranks_keep_to_their_nodes_lane(size, start):
    for row in table(Steps(start, start + size, 5, 6, lanes=3)):
        assert all(position % 3 == rank // 2 for rank, part in enumerate(row) for position in part)
