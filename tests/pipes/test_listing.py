import os
import pickle

import numpy as np
import pytest

from pixelpipe.datasets.files import directory_members
from pixelpipe.sources.files.names import Names
from tests.pipes.trees import make_tree


def test_members_are_sorted_by_whole_name_and_hold_their_files(tmp_path):
    names = ["a/z.txt", "a.txt", "a b/x.txt", "a/b/c.txt", "B.txt", "a0.txt"]
    make_tree(tmp_path, [*names, ".DS_Store", "a/._z.txt", "__MACOSX/a.txt", "a/Thumbs.db", "empty/"])
    members = pickle.loads(pickle.dumps(directory_members(tmp_path)))
    assert [name for name, _ in members] == sorted(names)
    assert all(stream.read() == (tmp_path / name).read_bytes() for name, stream in members)


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    root = make_tree(tmp_path, ["root/a/1.txt", "elsewhere/2.txt"]) / "root"
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a/up").symlink_to(root)
    (root / "a/self").symlink_to("self")
    os.mkfifo(root / "a/fifo")
    assert [name for name, _ in directory_members(root)] == ["a/1.txt", "a/self", "b/2.txt"]


def test_names_come_back_as_they_went_in():
    names = [f"{number}/猫 \udce9🐈.jpg" for number in range(40_000)]
    rows = np.array([39_999, 0, 16_384, 16_383, 0])
    assert Names(names)[rows] == [names[row] for row in rows]
    assert Names(names)[rows[:0]] == []
    assert len(Names([])) == 0
    for row in (-1, 40_000):
        with pytest.raises(IndexError):
            Names(names)[np.array([row])]
