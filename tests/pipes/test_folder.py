import itertools
import os
import pickle
import shutil
import tracemalloc
import unicodedata
import zipfile

import pytest
import torch
from torchvision.datasets import ImageFolder

import pixelpipe as pp
from pixelpipe.datasets.files import directory_members
from tests.pipes.trees import listed, make_tree, pack, pixels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PETS = ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg"]
LABELLED = [("cat/1.jpg", 0), ("cat/2.jpg", 0), ("dog/3.jpg", 1)]
AWKWARD = [
    *("a/10.JPG", "a/9.jpeg", "a/z.png", "a/sub/1.jpg", "a/sub/deep/2.jpg", "a/sub 2/3.jpg", "a/sub.x/4.webp"),
    *("a b/x y.jpg", "a-b/5.jpg", "Z/6.PNG", "crème brûlée/é.jpg", "猫/ねこ.jpg", "10/7.jpg", "9/8.jpg"),
]
JUNK = [
    *(".DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "__MACOSX/cat/._1.jpg", ".ipynb_checkpoints/1.jpg", "README.txt"),
    *("dog/.ipynb_checkpoints/3-checkpoint.jpg", "dog/notes.txt", "dog/@eaDir/3.jpg/thumb.jpg"),
]
FORMS = [None, ("zip", False), ("zip", True), ("tar", False), ("tar", True), ("gztar", True)]


@pytest.fixture(params=FORMS, ids=str)
def stored(request, tmp_path):
    """Makes a tree of the given names, in each of the forms that `folder` reads."""

    def store(names):
        root = make_tree(tmp_path / "data", names)
        return str(root) if request.param is None else pack(root, *request.param)

    return store


def test_labels_and_order_are_those_of_image_folder(stored, tmp_path):
    data = pp.folder(stored(AWKWARD))
    oracle = ImageFolder(tmp_path / "data")
    assert data.categories == oracle.classes
    assert listed(data) == [(os.path.relpath(path, oracle.root), label) for path, label in oracle.samples]
    for sample in pickle.loads(pickle.dumps(data)):
        assert (sample["image"].permute(1, 2, 0).numpy() == pixels(sample["__key__"])).all()


def test_junk_is_neither_a_sample_nor_a_class(stored):
    data = pp.folder(stored(PETS + JUNK))
    assert (data.categories, listed(data)) == (["cat", "dog"], LABELLED)


def test_an_empty_class_keeps_its_label_and_is_pointed_out(stored):
    with pytest.warns(UserWarning, match="no images in 'cow'"):
        data = pp.folder(stored([*PETS, "cow/"]))
    assert (data.categories, listed(data)[-1]) == (["cat", "cow", "dog"], ("dog/3.jpg", 2))


def test_images_in_no_folder_have_no_label(stored):
    data = pp.folder(stored(["b.jpg", "a.jpg"]))
    assert (data.categories, listed(data)) == (None, [("a.jpg", None), ("b.jpg", None)])


def test_one_class_stays_a_class_if_it_is_named(stored):
    assert listed(pp.folder(stored(["dog/3.jpg"]), categories=["cat", "dog"])) == [("dog/3.jpg", 1)]


def test_images_beside_the_classes_are_not_dropped_silently(stored):
    path = stored([*PETS, "stray.jpg"])
    with pytest.warns(UserWarning, match=r"1 image.*'stray.jpg'") as caught:
        assert listed(pp.folder(path)) == LABELLED
    assert caught[0].filename == __file__
    assert listed(pp.folder(path, labels=False)) == [(name, None) for name in ["stray.jpg", *PETS]]


@pytest.mark.parametrize("splits", [("train", "val"), ("Training", "Test"), ("seg_train", "seg_test", "seg_pred")])
def test_splits_are_pointed_out_and_can_be_read_one_at_a_time(stored, splits):
    path = stored([f"{split}/{name}" for split in splits for name in PETS])
    with pytest.raises(ValueError, match=f"splits of a dataset.*/{splits[0]}'"):
        pp.folder(path)
    assert listed(pp.folder(f"{path}/{splits[0]}")) == LABELLED
    assert len(pp.folder(path, categories=splits)) == 3 * len(splits)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        pp.folder(f"{path}/nowhere")


def test_a_train_can_be_a_class(tmp_path):
    assert pp.folder(make_tree(tmp_path, ["bus/1.jpg", "train/2.jpg"])).categories == ["bus", "train"]


def test_a_wrapping_directory_is_refused(tmp_path):
    with pytest.raises(ValueError, match="one class 'pets'"):
        pp.folder(make_tree(tmp_path, [f"pets/{name}" for name in PETS]))


def test_a_zip_from_windows_with_backslashes_has_folders(tmp_path):
    root = make_tree(tmp_path / "data", PETS)
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        for name in reversed(PETS):
            archive.writestr(f"pets/{name}".replace("/", "\\"), (root / name).read_bytes())
    assert listed(pp.folder(tmp_path / "pets.zip")) == LABELLED


def test_a_tar_in_a_tar_is_a_class(tmp_path):
    root = make_tree(tmp_path / "data", PETS)
    for name in ("cat", "dog"):
        shutil.make_archive(str(tmp_path / "tars" / name), "tar", root / name)
    data = pp.folder(pack(tmp_path / "tars", "tar"))
    assert (data.categories, listed(data)) == (["cat", "dog"], LABELLED)


def test_a_large_archive_is_surveyed_once_for_each_way_of_reading_it(tmp_path, monkeypatch):
    root = make_tree(tmp_path / "data", [f"{split}/{name}" for split in ("train", "val") for name in [*PETS, "cow/"]])
    (root / "padding.bin").write_bytes(bytes(300_000))
    path = pack(root, "tar", True)

    def read():
        with pytest.warns(UserWarning, match="'cow'"):
            val = pp.folder(f"{path}/val")
            train = pp.folder(f"{path}/train")
        pipes = [train, val, pp.folder(f"{path}/train", categories=["dog", "cat"])]
        return [
            (pipe.categories, listed(pickle.loads(pickle.dumps(pipe))), pipe._source.fingerprint()) for pipe in pipes
        ]

    first = read()
    assert [[label for _, label in samples] for _, samples, _ in first] == [[0, 0, 2], [0, 0, 2], [1, 1, 0]]
    with monkeypatch.context() as patch:
        patch.setattr("pixelpipe.sources.files.location.Tree", None)
        assert read() == first
    tables = [table for table in tmp_path.rglob("*.folder-*") if table.suffix.startswith(".folder-")]
    assert [f'[3, "{path}/'.encode() in table.read_bytes() for table in tables] == [True] * 3  # the format's version
    pack(make_tree(root, ["train/dog/4.jpg"]), "tar", True)
    assert read()[0][1] == [*LABELLED[:2], ("dog/3.jpg", 2), ("dog/4.jpg", 2)]


def test_labels_are_batched_as_int64(stored):
    labels = next(iter(pp.Loader(pp.folder(stored(PETS)), 3, num_workers=0)))["label"]
    assert (labels.dtype, labels.tolist()) == (torch.int64, [0, 0, 1])


def test_links_in_a_tar_are_not_dropped_silently(tmp_path):
    root = make_tree(tmp_path / "data", PETS)
    (root / "dog/4.jpg").symlink_to("../cat/1.jpg")
    with pytest.raises(ValueError, match=r"'dog/4\.jpg' .* symbolic link"):
        pp.folder(pack(root, "tar"))
    (root / "dog/4.jpg").rename(root / "dog/best.txt")
    with pytest.warns(UserWarning, match=r"1 symbolic link.*'dog/best.txt'"):
        assert listed(pp.folder(pack(root, "tar"))) == LABELLED


def test_linked_classes_and_files_are_read_and_a_broken_link_is_an_error(tmp_path):
    make_tree(tmp_path, ["store/dog/3.jpg", "store/2.jpg", "data/cat/1.jpg"])
    (tmp_path / "data/dog").symlink_to(tmp_path / "store/dog")
    (tmp_path / "data/cat/2.jpg").symlink_to(tmp_path / "store/2.jpg")
    assert listed(pp.folder(tmp_path / "data")) == LABELLED
    (tmp_path / "store/2.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"2\.jpg"):
        list(pp.folder(tmp_path / "data"))


def test_a_link_to_a_folder_above_the_root_pulls_nothing_in(tmp_path):
    make_tree(tmp_path, [f"{split}/{name}" for split in ("train", "val") for name in PETS])
    (tmp_path / "train/cat/data").symlink_to("../..")
    assert listed(pp.folder(tmp_path / "train")) == LABELLED
    (tmp_path / "train/dog/more").symlink_to("../../val/dog")
    with pytest.warns(UserWarning, match="dog/more leads to .*val/dog, which looks like another split"):
        assert listed(pp.folder(tmp_path / "train")) == [*LABELLED, ("dog/more/3.jpg", 1)]


@pytest.mark.parametrize("linked", [False, True])
def test_classes_that_link_to_each_other_give_each_image_once(tmp_path, linked):
    names = [f"c{number:02}" for number in range(14)]
    root = store = make_tree(tmp_path / "store", [f"{name}/1.jpg" for name in names])
    for one, other in itertools.permutations(names, 2):
        (store / one / other).symlink_to(f"../{other}")
    if linked:
        (root := tmp_path / "view").mkdir()
        for name in names:
            (root / name).symlink_to(store / name)
    with pytest.warns(UserWarning, match="read under another name"):
        assert listed(pp.folder(root)) == [(f"{name}/1.jpg", label) for label, name in enumerate(names)]
    assert len(directory_members(root)) <= 14 * 14


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["input", "other", "target"], "'input' and 'target'"),
        (["images", "masks"], "paired={'segmentation': 'masks'}"),
        (["Annotations", "JPEGImages"], "'JPEGImages' and 'Annotations'"),
        (["Cat", "cat", "dog"], "'Cat' and 'cat'"),
        (["hot dog", "hot_dog"], "'hot dog' and 'hot_dog'"),
    ],
)
def test_folders_that_may_not_be_classes_are_refused(tmp_path, folders, message):
    make_tree(tmp_path, [f"{folder}/1.jpg" for folder in folders])
    with pytest.raises(ValueError, match=message):
        pp.folder(tmp_path)
    assert len(pp.folder(tmp_path, categories=folders)) == len(folders)


def test_a_lone_folder_of_images_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match=r"one class 'images'.* labels="):
        assert pp.folder(make_tree(tmp_path, ["images/1.jpg"])).categories == ["images"]


def test_masks_are_told_by_their_files_too(tmp_path):
    with pytest.raises(ValueError, match="paired="):
        pp.folder(make_tree(tmp_path / "pairs", ["roads/1.jpg", "gt/1_road.png"]))
    assert len(pp.folder(make_tree(tmp_path / "sorted", ["photos/a.jpg", "labels/b.jpg", "memes/c.jpg"]))) == 3


def test_a_few_images_in_a_subfolder_do_not_stand_for_the_many_beside_it(tmp_path):
    with pytest.raises(ValueError, match=r"2 image.* labels=False"):
        pp.folder(make_tree(tmp_path, ["1.jpg", "2.jpg", "rejected/3.jpg"]))


def test_a_lone_folder_beside_a_table_is_pointed_out(tmp_path):
    assert pp.folder(make_tree(tmp_path, ["faces/1.jpg", "README.txt"])).categories == ["faces"]
    with pytest.warns(UserWarning, match="one class 'faces'"):
        pp.folder(make_tree(tmp_path, ["attributes.csv"]))


def test_a_face_mask_can_be_a_class(tmp_path):
    assert pp.folder(make_tree(tmp_path, ["mask/1.jpg", "no_mask/1.jpg"])).categories == ["mask", "no_mask"]


@pytest.mark.parametrize("extensions", [["DCM", ".nii.gz"], "*.dcm, nii.gz"])
def test_extensions_choose_the_files(stored, extensions):
    path = stored(["cat/1.dcm", "cat/2.jpg", "dog/3.NII.gz", "dog/4.gz"])
    data = pp.folder(path, extensions=extensions, decoder=None)
    assert listed(data) == [("cat/1.dcm", 0), ("dog/3.NII.gz", 1)]
    with pytest.raises(FileNotFoundError, match=r"no images.*extensions="):
        pp.folder(path, extensions="npy")


@pytest.mark.parametrize("categories", [["dog", "ant", "cat"], {"cat": 2, "ant": 1, "dog": 0}])
def test_categories_fix_the_labels_when_a_class_is_missing(tmp_path, categories):
    data = pp.folder(make_tree(tmp_path, PETS), categories=categories)
    assert (data.categories, [label for _, label in listed(data)]) == (["dog", "ant", "cat"], [2, 2, 0])


def test_categories_match_accents_however_they_are_stored(tmp_path):
    make_tree(tmp_path, [unicodedata.normalize("NFD", "café/1.jpg")])
    assert pp.folder(tmp_path, categories=["bar", "café"])[0]["label"] == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"categories": ["cats", "dog"]}, ValueError, "'cat'.*Did you mean 'cats'"),
        ({"categories": ["cat", "dog", "cat"]}, ValueError, "more than once"),
        ({"categories": {"cat", "dog"}}, TypeError, "order"),
        ({"categories": {"cat": 1, "dog": 2}}, ValueError, "0 to 1"),
        ({"labels": [0, 0, 1]}, TypeError, "CSV"),
        ({"labels": "gone.csv"}, FileNotFoundError, "gone.csv"),
        ({"label_column": "kind"}, ValueError, "labels="),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        pp.folder(make_tree(tmp_path, PETS), **options)


def test_a_folder_without_images_says_what_it_has(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no images.*2 \.dcm"):
        pp.folder(make_tree(tmp_path, ["a/1.dcm", "a/2.dcm"]))


def test_a_pipe_outlives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(make_tree(tmp_path, PETS))
    data = pp.folder(".")
    monkeypatch.chdir("cat")
    assert listed(data) == LABELLED


def test_a_checkpoint_fits_the_same_images_in_an_archive_but_not_other_labels(tmp_path):
    root = make_tree(tmp_path / "data", PETS)
    prints = [
        pp.folder(path, categories=names)._source.fingerprint()
        for path, names in [(root, None), (pack(root, "zip", True), None), (root, ["dog", "cat"])]
    ]
    assert prints[0] == prints[1] != prints[2]


def test_a_sample_costs_under_100_bytes(tmp_path):
    make_tree(tmp_path, ["n01440764/first.JPEG"])
    pp.folder(tmp_path)
    for number in range(5000):
        (tmp_path / f"n01440764/n01440764_{number}.JPEG").touch()
    tracemalloc.start()
    data = pp.folder(tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 100 * len(data)


def test_real_imagenet_folders_match_image_folder(real_data):
    oracle = ImageFolder(real_data / "imagenet")
    data = pp.folder(real_data / "imagenet", decoder=None)
    assert listed(data) == [(os.path.relpath(path, oracle.root), label) for path, label in oracle.samples]
