import random

import pytest

from tests.fuzz.readers import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_files_are_read_or_refused_by_name(name):
    """Each target asserts that for itself. This keeps the harness working without atheris."""
    target, seeds = TARGETS[name]
    rng = random.Random(0)
    for seed in seeds * 60:
        data = bytearray(seed)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        target(bytes(data[: rng.choice([len(data), rng.randrange(len(data))])]))
