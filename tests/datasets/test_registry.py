"""The five functions and the resources, through a dataset of a user's own."""

import hashlib
import zipfile
from operator import itemgetter

import pytest
from PIL import Image

from pixelpipe import datasets
from pixelpipe import transforms as T
from pixelpipe.datasets import registry
from pixelpipe.datasets.utils import Dataset, DatasetInfo, GDriveResource, HttpResource, LocalResource, ManualResource
from pixelpipe.storage.errors import FetchError
from tests.datasets.comparing import plain
from tests.datasets.making import gz, picture, tar, write_tree, zipped

SIDEWAYS = Image.Exif()
SIDEWAYS[0x0112] = 6
PHOTOS = {"pets/0.jpg": picture(exif=SIDEWAYS), "pets/1.jpg": picture()}
ZIP = zipped(PHOTOS, zipfile.ZIP_STORED)
SHA256 = hashlib.sha256(ZIP).hexdigest()


class Pets(Dataset):
    info = DatasetInfo("Pets", categories=["cat", "dog"])

    def __init__(self, *resources):
        self._resources = list(resources)

    def resources(self, config):
        return self._resources

    def _make_datapipe(self, resource_dps, *, config, shuffler, decoder):
        samples = resource_dps[0].map(lambda pair: {"__key__": pair[0], "image": pair[1], "label": int(pair[0][-5])})
        return shuffler(samples).decode(decoder)


def keys(resource, **arguments):
    datasets.register(Pets(resource))
    return list(map(itemgetter("__key__"), datasets.load("pets", **arguments)))


def test_home_follows_the_call_then_the_variables(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_home", None)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("TORCH_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert datasets.home() == tmp_path / ".cache/torch/datasets/vision"
    monkeypatch.setenv("TORCH_HOME", "~/torch")
    assert datasets.home() == tmp_path / "torch/datasets/vision"
    monkeypatch.setenv("PIXELPIPE_HOME", str(tmp_path / "big"))
    assert datasets.home() == tmp_path / "big"
    assert datasets.home("~/moved") == datasets.home() == tmp_path / "moved"


def test_list_and_info_touch_nothing(home):
    assert datasets.list() == sorted(datasets.list()) and len(datasets.list()) == 26
    assert [datasets.info(name.upper()).name for name in datasets.list()] == datasets.list()
    assert not home.exists()


def test_an_unknown_name_gets_the_closest():
    with pytest.raises(ValueError, match="Did you mean 'cifar10'"):
        datasets.load("CIFAR-10")


def test_register_decorates_a_class():
    assert datasets.register(Pets) is Pets
    assert "Pets" in datasets.list() and datasets.info("pets") is Pets.info


@pytest.mark.parametrize("option", ["decoder", "shuffler", "root", "name", "color"])
def test_register_refuses_an_option_that_load_takes(option):
    dataset = Pets()
    dataset.info = DatasetInfo("pets", categories=2, valid_options={option: [1]})
    with pytest.raises(ValueError, match=f"option '{option}'"):
        datasets.register(dataset)
    assert "pets" not in datasets.list()


def test_a_users_dataset_is_indexed_fused_and_takes_the_decoding_options(site):
    datasets.register(Pets(HttpResource(**site.serve("/pets.zip", ZIP))))
    pipe = datasets.load("pets")
    assert (len(pipe), pipe.categories, pipe[1]["label"]) == (2, ["cat", "dog"], 1)
    plan = pipe.transform(T.RandomResizedCrop(8)).explain()
    assert "fused" in plan and "not fused" not in plan
    assert plan.startswith("load('Pets', split='train')")
    assert pipe[0]["image"].shape == (3, 11, 17)
    assert datasets.load("pets", exif=True, color="L")[0]["image"].shape == (1, 17, 11)
    assert datasets.load("pets", decoder=None)[0]["image"] == PHOTOS["pets/0.jpg"]
    assert datasets.load("pets", decoder=lambda file: file.read(2))[0]["image"] == b"\xff\xd8"


def test_make_config_can_be_overridden():
    class Strict(Pets):
        def make_config(self, **options):
            raise ValueError(f"not {options}")

    datasets.register(Strict)
    with pytest.raises(ValueError, match=r"not \{'split': 'val'\}"):
        datasets.load("pets", split="val")


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.zip", zipped(PHOTOS)), ("a.tar", tar(PHOTOS)), ("a.tgz", gz(tar(PHOTOS)))],
    ids=["zip", "tar", "tgz"],
)
def test_an_archive_gives_its_members_by_name_and_is_not_extracted(site, home, name, data):
    assert keys(HttpResource(**site.serve(f"/{name}", data))) == list(PHOTOS)
    assert not list(home.rglob("*.jpg"))


def test_litter_in_an_archive_is_left_out_as_it_is_in_a_folder(tmp_path):
    litter = {"__MACOSX/pets/._0.jpg": "x", "pets/.DS_Store": "x", "pets/Thumbs.db": "x"}
    write_tree(tmp_path, {"pets.zip": zipped(PHOTOS | litter)})
    assert keys(LocalResource(tmp_path / "pets.zip")) == list(PHOTOS)
    assert keys(LocalResource(write_tree(tmp_path / "tree", PHOTOS | litter))) == list(PHOTOS)


def test_another_file_gives_itself_under_the_last_part_of_its_url(site, home):
    served = site.serve("/my%201.jpg?download=1", picture())
    assert keys(HttpResource(**served)) == ["my 1.jpg"]
    assert (home / "Pets/my 1.jpg").is_file()


def test_the_sites_mirror_comes_first_then_the_others_in_order(site, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_MIRROR", f"{site.url}/ours/")
    mirrors = [f"{site.url}/second", site.serve("/third", ZIP)["url"], f"{site.url}/fourth"]
    assert keys(HttpResource(f"{site.url}/pets.zip", sha256=SHA256, mirrors=mirrors)) == list(PHOTOS)
    assert site.requests == ["/ours/Pets/pets.zip", "/pets.zip", "/second", "/third"]


def test_offline_uses_what_is_there_and_asks_for_nothing(site, home, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_OFFLINE", "1")
    resource = HttpResource(**site.serve("/pets.zip", ZIP))
    with pytest.raises(FetchError, match="PIXELPIPE_OFFLINE"):
        keys(resource)
    write_tree(home / "Pets", {"pets.zip": ZIP})
    assert keys(resource) == list(PHOTOS) and not site.requests


def test_a_users_wrong_file_is_refused_and_kept_unless_they_vouch_for_it(site, home):
    repacked = zipped(PHOTOS)
    resource = HttpResource(**site.serve("/pets.zip", ZIP))
    write_tree(home / "Pets", {"pets.zip": repacked})
    with pytest.raises(OSError, match=f"pets.zip.*{hashlib.sha256(repacked).hexdigest()}, not {SHA256}.*verify=False"):
        keys(resource)
    assert (home / "Pets/pets.zip").read_bytes() == repacked
    assert keys(resource, verify=False) == list(PHOTOS)


def test_drives_quota_page_is_named_with_a_way_round(site, home):
    site.serve("/drive/abc", b"<!DOCTYPE html><html><title>Google Drive - Quota exceeded</title></html>")
    with pytest.raises(OSError, match=r"(?s)Quota exceeded.*file/d/abc in a browser"):
        keys(GDriveResource("abc", sha256=SHA256, file_name="pets.zip"))
    assert not (home / "Pets/pets.zip").exists()


def test_a_manual_resource_says_what_to_fetch_and_where_to_put_it(home):
    resource = ManualResource("Ask the vet.", file_name="pets.zip", sha256=SHA256)
    with pytest.raises(FileNotFoundError, match=f"pets.zip .*Ask the vet.*{home / 'Pets'}"):
        keys(resource)
    write_tree(home / "Pets", {"pets.zip": ZIP})
    assert keys(resource) == list(PHOTOS)


def test_a_local_resource_is_checked(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"pets\.zip does not exist"):
        keys(LocalResource(tmp_path / "pets.zip"))
    write_tree(tmp_path, {"pets.zip": ZIP})
    with pytest.raises(OSError, match=SHA256):
        keys(LocalResource(tmp_path / "pets.zip", sha256="0" * 64))


@pytest.mark.parametrize("inside", ["", "pets"])
def test_root_reads_an_extracted_tree_from_above_or_inside(site, tmp_path, inside):
    datasets.register(Pets(HttpResource(**site.serve("/photos.zip", ZIP), extracts_to="pets")))
    extracted = datasets.load("pets", root=write_tree(tmp_path / "tree", PHOTOS) / inside)
    assert not site.requests
    assert plain(extracted) == plain(datasets.load("pets"))


def test_a_datasets_own_folder_is_not_taken_for_a_tree_of_that_name(site, home):
    write_tree(home / "Pets", {"labels.csv": "downloaded first"})
    assert keys(HttpResource(**site.serve("/pets.zip", ZIP), extracts_to="Pets")) == list(PHOTOS)


def test_a_plain_file_can_be_read_in_every_epoch(tmp_path):
    class Lines(Pets):
        def _make_datapipe(self, resource_dps, **unused):
            return resource_dps[0].flat_map(lambda pair: pair[1].read().split())

    pipe = Lines(LocalResource(write_tree(tmp_path, {"a.txt": "x y"}) / "a.txt")).to_datapipe(tmp_path)
    assert list(pipe) == list(pipe) == [b"x", b"y"]


def test_a_mistyped_root_downloads_nothing(site, tmp_path):
    with pytest.raises(FileNotFoundError, match="typo is not a folder"):
        keys(HttpResource(**site.serve("/pets.zip", ZIP)), root=tmp_path / "typo")
    assert not site.requests and not (tmp_path / "typo").exists()


def test_fetch_and_on_disk_do_not_read_the_files(site, home):
    datasets.register(Pets(HttpResource(**site.serve("/pets.zip", b"not a zip"))))
    assert registry.on_disk("pets") == {"pets.zip": None}
    assert registry.fetch("pets") == [home / "Pets/pets.zip"] == list(registry.on_disk("pets").values())


@pytest.mark.parametrize(
    "arguments", [{"sha256": "d41d8cd98f00b204e9800998ecf8427e"}, {"sha256": None, "file_name": "../a.zip"}]
)
def test_an_md5_or_a_path_is_refused_at_once(site, arguments):
    with pytest.raises(ValueError, match="give the"):
        HttpResource(f"{site.url}/a.zip", **arguments)
