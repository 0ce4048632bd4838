"""Every source can be written as shards, on several threads and past its bad samples."""

import json

import pytest

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.contract.conftest import BAD
from tests.contract.sources import DECODED, ENCODED, NUMBERS, numbers_in, source


@pytest.mark.parametrize("transforms", [False, True])
@pytest.mark.parametrize("name", ENCODED | DECODED)
def test_each_good_sample_is_written_once_and_each_bad_one_is_listed(damaged, tmp_path, name, transforms):
    pipe, bad = source(name, damaged), BAD if name in ENCODED else ()
    pipe = pipe.transform(T.RandomCrop(8)) if transforms else pipe
    index = pp.write_shards(pipe, tmp_path / "%d.tar", max_count=7, num_workers=2, on_error="skip")
    assert numbers_in(pp.Loader(pp.webdataset(index), 6, num_workers=0)) == [n for n in NUMBERS if n not in bad]
    listed = [json.loads(line) for path in tmp_path.glob("skipped.jsonl") for line in path.read_text().splitlines()]
    assert len({entry["key"] for entry in listed}) == len(bad)
