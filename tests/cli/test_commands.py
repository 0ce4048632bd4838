import hashlib
from pathlib import Path

import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe.cli import recipes
from pixelpipe.datasets import registry
from pixelpipe.datasets.utils import Dataset, DatasetInfo, HttpResource
from pixelpipe.image import _core
from tests.cli.conftest import PETS
from tests.image.test_depth import deep, npy, png16, tiff
from tests.pipes.trees import make_tree, pixels


@pytest.fixture
def toy(served, tmp_path, monkeypatch):
    """A dataset with a file for each split, on loopback."""

    class Toy(Dataset):
        info = DatasetInfo("toy", categories=["a", "b"], license="CC0", valid_options={"split": ["train", "val"]})

        def resources(self, config):
            digest = hashlib.sha256(config.split.encode()).hexdigest()
            return [HttpResource(f"{served}/{config.split}.bin", sha256=digest)]

        def _make_datapipe(self, resource_dps, **_):
            return resource_dps[0]

    for split in ("train", "val"):
        (tmp_path / f"{split}.bin").write_text(split)
    monkeypatch.setenv("PIXELPIPE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(registry, "_home", None)
    monkeypatch.setitem(registry._datasets, "toy", Toy())


def test_list_and_info_follow_what_download_fetches(run, toy, tmp_path):
    def on_disk():
        return {entry["name"]: entry["on_disk"] for entry in run("list", "--json").json}

    assert on_disk() == {name: [] for name in datasets.list()}
    assert "not on disk" in run("info", "toy").out
    assert run("download", "toy", "--split", "val").out == f"{tmp_path / 'home/toy/val.bin'}\n"
    assert on_disk()["toy"] == ["val"]
    about = run("info", "toy", "-O", "split=val", "--json").json
    assert (about["license"], Path(about["files"][0]["path"]).read_text()) == ("CC0", "val")
    assert [Path(path).name for path in run("download", "toy", "--json").json] == ["train.bin", "val.bin"]
    assert ["toy", "2", "train,", "val", "train,", "val"] in [line.split() for line in run("list").out.splitlines()]


def test_a_wrong_download_is_an_error(run, toy, tmp_path):
    (tmp_path / "val.bin").write_text("something else")
    assert hashlib.sha256(b"val").hexdigest() in run("download", "toy", "-s", "val", status=2).err


def test_info_describes_every_dataset(run):
    for name in datasets.list():
        assert run("info", name).out.split()[:2] == ["name", name]


def test_show_writes_what_the_function_draws(run, pets):
    run("show", pets, "-o", "out/sheet.png", "-n", 3, "--seed", 5, "--recipe", "train", "--size", 16)
    expected = pp.show(pp.folder(pets), 3, transform=recipes.build("train", 16), seed=5)
    assert Image.open("out/sheet.png").tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.png", png16(deep(1, top=4096))), ("a.tif", tiff(deep(13))), ("a.npy", npy(deep(6, "f4")))],
    ids=["png", "tif", "npy"],
)
def test_show_takes_images_that_have_no_8_bit_form(run, tmp_path, name, data):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / name).write_bytes(data)
    run("show", "deep", "--extensions", name[2:], "--recipe", "train", "--size", 16)
    assert max(Image.open("sheet.png").convert("L").crop((20, 60, 220, 160)).histogram()) < 5000


@pytest.mark.parametrize("recipe", recipes._RECIPES)
def test_every_recipe_is_shown_and_is_fused_to_its_end(run, pets, recipe):
    run("show", pets, "--recipe", recipe, "--size", 32, "-n", 1)
    assert Image.open("sheet.png").width // 224 == (3 if recipe == "simclr" else 2)
    result = run("bench", pets, "--recipe", recipe, "--size", 32, "--seconds", 0, "--json").json
    assert "fused, in one native call: decode" in result["plan"]
    assert "not fused" not in result["plan"]


def test_bench_reports_the_rate_the_plan_and_the_slowest_stage(run, pets):
    result = run("bench", pets, "--seconds", 0.05, "-b", 8, "--json").json
    assert result["recipe"] == "cifar"  # as these images are small
    assert result["images_per_second"] == pytest.approx(result["images"] / result["seconds"])
    stages = result["stage_ms_per_image"]
    assert result["slowest_stage"] == max(stages, key=stages.get)
    assert result["instructions"] == _core.cpu_level()
    printed = run("bench", pets, "--seconds", 0).out
    assert all(words in printed for words in ("images/s", "fused", "slowest", f"instructions: {_core.cpu_level()}"))


def test_packed_shards_hold_the_original_bytes_in_a_mixed_order(run, pets):
    result = run("pack", pets, "out", "--max-count", 3, "--seed", 1, "--json").json
    assert (result["shards"], result["samples"]) == (2, 4)
    assert result["size"] == sum(path.stat().st_size for path in Path("out").glob("*.tar"))
    samples = list(pp.webdataset(result["index"], decoder=None))
    expected = [sample["__key__"] for sample in pp.folder(pets).shuffle(1)]
    assert expected != PETS
    assert [sample["png"] for sample in samples] == [(pets / name).read_bytes() for name in expected]


@pytest.mark.parametrize("categories", ["pets", "classes.txt"])
def test_a_split_that_lacks_a_class_is_packed_with_the_training_labels(run, pets, categories):
    Path("classes.txt").write_text("cat\r\ndog\r\n")
    run("pack", make_tree(Path("val"), ["dog/9.jpg"]), "out", "--categories", categories)
    packed = pp.webdataset("out/shard-index.json")
    assert (packed.categories, packed[0]["label"]) == (["cat", "dog"], 1)


def test_shards_are_a_source_however_they_are_named(run, pets, served):
    run("pack", pets, "out/pets.tar", "--max-count", 2)
    mean = pytest.approx(run("check", pets, "--json").json["mean"])
    for source in ("out", "out/pets-index.json", "out/*.tar", f"{served}/out/pets-{{00000..00001}}.tar"):
        assert run("check", source, "--json").json["mean"] == mean
        assert run("bench", source, "--seconds", 0, "-b", 2, "--json").json["images"] == 2
        run("show", source)
    assert sum(run("check", "out/pets-00000.tar", "--json").json["classes"].values()) == 2


def test_annotations_survive_packing(run):
    mask = torch.arange(11 * 17).view(11, 17).ge(100).to(torch.uint8)
    objects = {"boxes": torch.tensor([[1.0, 2, 9, 8]]), "labels": torch.tensor([1]), "masks": mask[None]}
    image = torch.from_numpy(pixels("a")).permute(2, 0, 1)
    data = pp.Pipe(
        [{"__key__": "a", "image": image, "segmentation": 3 * mask.flip(0), **objects}], categories=["x", "y"]
    )
    run("show", pp.write_shards(data, "out/%d.tar"), "--recipe", "detection", "--size", 64)
    run("show", "out/index.json", "--kind", "shards", "--recipe", "simclr", "--size", 32, "-o", "views.png")
    assert Image.open("views.png").width // 224 == 3
    assert Image.open("sheet.png").tobytes() == pp.show(data, transform=recipes.build("detection", 64)).tobytes()


def test_an_index_gives_remote_shards_a_length_and_the_cache_can_be_cleared(run, pets, served, monkeypatch):
    run("pack", pets, "out", "--max-count", 3)
    assert "4 samples in 2 shards" in run("index", f"{served}/out/shard-0000{{0,1}}.tar", "--cache", "cache").out
    assert len(pp.webdataset("index.json")) == 4
    assert run("index", *sorted(Path("out").glob("*.tar")), "-o", "local.json", "--json").json["samples"] == 4

    Path("cache/mine.txt").write_text("keep")
    monkeypatch.setenv("PIXELPIPE_CACHE", "cache")
    assert run("cache", "info", "--json").json["files"] == 2
    assert run("cache", "clear").out.startswith("removed 2 files")
    assert "0 files" in run("cache", "info", "cache").out
    assert Path("cache/mine.txt").read_text() == "keep"
