import io
import pickle
import zipfile

import pytest

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.datasets.files import archive_members
from tests.samples import picture
from tests.storage import fixtures
from tests.storage.making import tar_of, zip_of

server = fixtures.server
ONE = {"b/2.jpg": b"2", "a/1.jpg": b"1", "a/._1.jpg": b"junk", "notes.txt": b"n"}
TWO = {"3.jpg": b"3", "__MACOSX/3.jpg": b"junk"}
IMAGES = [("b/2.jpg", b"2"), ("a/1.jpg", b"1"), ("3.jpg", b"3")]


def read(pipe):
    return [(name, stream.read()) for name, stream in pipe]


def test_local_archives_give_an_indexed_pipe(tmp_path):
    (tmp_path / "1").write_bytes(tar_of(ONE))
    (tmp_path / "2").write_bytes(zip_of(TWO, zipfile.ZIP_DEFLATED))
    pipe = pp.urls(tmp_path / "{1,2}").popen().members("*.jpg")
    assert (len(pipe), pipe[2][0]) == (3, "3.jpg")
    assert read(pipe) == read(pickle.loads(pickle.dumps(pipe))) == IMAGES
    assert [name for name, _ in archive_members(tmp_path / "1", by_name=True)] == sorted(ONE)


def test_remote_archives_and_a_users_own_give_a_stream(server):
    archives = [tar_of(ONE, mode="w:gz"), zip_of(TWO)]
    remote = pp.urls([server.put(str(number), data) for number, data in enumerate(archives)]).popen()
    own = pp.Pipe(lambda: (("mine", io.BytesIO(data)) for data in archives))
    assert read(remote.members("*.jpg")) == read(own.members("*.jpg")) == IMAGES
    with pytest.raises(TypeError, match=r"\.members"):
        len(remote.members())


def test_members_of_members_stay_indexed(tmp_path):
    (tmp_path / "a").write_bytes(zip_of({"1.tar": tar_of(ONE), "2.tar": tar_of(TWO)}, zipfile.ZIP_DEFLATED))
    pipe = pp.urls(tmp_path / "a").popen().members().members("*.jpg")
    assert (len(pipe), read(pipe)) == (3, IMAGES)


def test_a_pattern_that_matches_nothing_shows_a_name(tmp_path):
    (tmp_path / "a").write_bytes(tar_of(ONE))
    with pytest.raises(ValueError, match=r"matches '\*.png'.*b/2.jpg"):
        pp.urls(tmp_path / "a").popen().members("*.png")


def test_names_without_streams_ask_for_popen():
    with pytest.raises(TypeError, match=r"put \.popen\(\) before"):
        pp.urls(["a.tar"]).members()


@pytest.mark.parametrize("fused", [False, True])
def test_a_damaged_zip_member_is_one_bad_sample(tmp_path, fused):
    data = bytearray(zip_of({f"a/{number}.jpg": picture(number) for number in range(3)}, zipfile.ZIP_DEFLATED))
    data[data.index(b"a/1.jpg") + 200] ^= 1
    (tmp_path / "a.zip").write_bytes(data)
    pipe = pp.folder(tmp_path / "a.zip")
    pipe = pipe.transform(T.Resize((8, 8))) if fused else pipe
    (batch,) = pp.Loader(pipe, 3, on_error="skip", collate_fn=list)
    assert [sample["__key__"] for sample in batch] == ["0.jpg", "2.jpg"]
    with pytest.raises(ValueError, match=r"a/1\.jpg is damaged"):
        list(pp.Loader(pipe, 3, collate_fn=list))
