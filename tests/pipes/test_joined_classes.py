"""Joining pipes never gives one label two meanings."""

import pytest

import pixelpipe as pp

JOINS = {"sum": pp.Pipe.__add__, "mix": lambda *pipes: pp.mix(pipes), "streams": lambda a, b: a.filter(bool) + b}


def labelled(*names, field="label"):
    return pp.Pipe({"image": [b""] * 2, field: [0, 1]}, categories=names or None)


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
@pytest.mark.parametrize(
    "change",
    [
        lambda pipe: pipe,
        lambda pipe: pipe.map(dict).to_tuple("image", "label"),
        lambda pipe: pipe.rename(target="label"),
        lambda pipe: pipe.map(int, field="label"),
        lambda pipe: pipe + labelled(),
    ],
)
def test_other_names_for_a_label_are_refused(join, change):
    with pytest.raises(ValueError, match="different categories: label 1 is 'dog' in one and 'fox' in another"):
        join(change(labelled("cat", "dog")), change(labelled("cat", "fox")))


@pytest.mark.parametrize("field", ["labels", "segmentation"])
def test_other_labels_for_a_name_are_refused(field):
    with pytest.raises(ValueError, match="'cat' is label 0 in one and 1 in another"):
        labelled("cat", "N/A", field=field) + labelled("N/A", "cat", field=field)


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_pipes_whose_labels_agree_or_do_not_meet_are_joined(join):
    pets, wild = labelled("cat", "dog"), labelled("fox", "owl")
    assert join(pets, labelled("cat", "N/A", "fox")).categories == ["cat", "dog", "fox"]
    assert join(pets, pp.Pipe(wild, categories=pets.categories)).categories == ["cat", "dog"]
    assert join(pets, labelled()).categories is None
    assert join(pets.select("image"), wild.select("image")).categories is None
    renumbered = join(pets, wild.map(lambda label: label + 2, field="label"))
    assert sorted(sample["label"] for sample in renumbered) == [0, 1, 2, 3] and renumbered.categories is None
