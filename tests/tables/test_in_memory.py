"""`pp.Pipe` of a Hugging Face dataset, an Arrow table and a DataFrame."""

import pickle
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from tests.samples import assert_same_batches, picture, recipe
from tests.tables.conftest import COUNT, LABELS, NAMES, pixels


class Opaque:
    """A dataset as any other map-style one, which is how 0.1.0 saw it."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return self.dataset[index]


def test_a_datasets_samples_are_its_own_until_they_are_decoded(dataset):
    chosen = dataset.shuffle(seed=0).select(range(9))
    pipe = pickle.loads(pickle.dumps(pp.Pipe(chosen)))
    assert (list(pipe), pipe.categories) == (list(chosen), NAMES)
    for ours, theirs in zip(pipe.decode(), chosen, strict=True):
        assert torch.equal(ours["image"], pixels(theirs["image"]))
    assert pp.Pipe(dataset).decode(None)[1]["image"] == picture(1)


def test_a_datasets_images_reach_the_core_as_ranges(dataset):
    rows = np.array([50, 3])
    for data in (dataset, part := torch.utils.data.Subset(dataset, range(COUNT)[::-1])):
        images = pp.Pipe(data).decode()._node.read(rows, rows, Context()).columns["image"]
        assert type(images) is Files and images.decoder.fuses
    assert pp.Pipe(part)[3] == part[3]


def test_a_checkpoint_over_a_dataset_read_row_by_row_resumes(dataset):
    before, now = (
        pp.Loader(pp.Pipe(data).decode().transform(recipe()), 8, shuffle=True) for data in (Opaque(dataset), dataset)
    )
    batches = iter(before)
    list(islice(batches, 3))
    now.load_state_dict(before.state_dict())
    torch.testing.assert_close(*([(batch["image"], batch["label"]) for batch in each] for each in (now, batches)))


def test_formats_transforms_and_other_features_are_kept(hf, dataset, tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0, "PNG"))
    features = {"image": hf.Image(), "grey": hf.Image(mode="L"), "raw": hf.Image(decode=False), "mask": hf.Image()}
    columns = {name: [str(tmp_path / "a.png"), None] for name in features}
    features |= {
        "many": hf.List(hf.Image()),
        "x": hf.Value("float32"),
        "n": hf.Value("int8"),
        "v": hf.List(hf.Value("int8")),
    }
    columns |= {"many": [[picture(0)], []], "x": [0.5, None], "n": [None, 1], "v": [[1], []]}
    odd = hf.Dataset.from_dict(columns, hf.Features(features))
    for data in (
        odd,
        dataset.with_format(columns=["label"]),
        dataset.with_transform(lambda rows: {"n": rows["label"]}),
    ):
        assert list(pp.Pipe(data)) == list(data)
    decoded = pp.Pipe(odd).decode()[0]
    assert torch.equal(decoded["image"], pixels(odd[0]["image"])) and isinstance(decoded["mask"], Image.Image)
    assert isinstance(pp.Pipe(odd).decode().select("mask")[0]["mask"], Image.Image)
    assert torch.equal(pp.Pipe(odd).declare(mask="image").decode()[0]["mask"], decoded["image"])
    with pytest.raises(pp.DecodeError, match="column 'image', row 1"):
        pp.Pipe(odd).decode()[1]


def test_a_dataset_dict_asks_for_a_split(hf, dataset):
    with pytest.raises(TypeError, match=r"one split.*'train'"):
        pp.Pipe(hf.DatasetDict(train=dataset))


def test_tables_and_frames_of_bytes_or_paths_give_the_same_batches(dataset, tmp_path):
    table, paths = dataset.data.table, [tmp_path / f"{number}.jpg" for number in range(COUNT)]
    for path, image in zip(paths, table["image"].to_pylist(), strict=True):
        path.write_bytes(image["bytes"])
    frame, named = table.to_pandas(), table.set_column(0, "image", [list(map(str, paths))])
    sources = [table, table.to_batches()[0], frame, named, named.to_pandas(), frame.assign(image=paths)]
    expected, *others = [list(pp.Loader(pp.Pipe(data).decode().transform(recipe()), 16)) for data in sources]
    assert torch.cat([batch["label"] for batch in expected]).tolist() == LABELS
    for batches in others:
        assert_same_batches(batches, expected)
    sliced = pp.Pipe(table.slice(7, 3))
    assert (sliced.categories, [sample["image"] for sample in sliced][:2]) == (NAMES, [picture(7), picture(8)])


@pytest.mark.parametrize(
    ("value", "cause"), [("nowhere.jpg", "nowhere.jpg"), ("https://h/a.jpg", "is a URL"), (None, "is null")]
)
def test_a_row_with_no_file_is_a_bad_sample(tmp_path, value, cause):
    (tmp_path / "a.jpg").write_bytes(picture(0))
    frame = pytest.importorskip("pandas").DataFrame({"image": [value, str(tmp_path / "a.jpg")]})
    pipe = pp.Pipe(frame).decode().transform(recipe())
    with pytest.raises((ValueError, OSError), match=cause):
        pipe[0]
    assert {key for batch in pp.Loader(pipe, 2, on_error="skip") for key in batch["__key__"]} == {"1"}
