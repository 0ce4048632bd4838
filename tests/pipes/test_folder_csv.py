import sys
import unicodedata

import pytest

import pixelpipe as pp
from tests.pipes.trees import listed, make_tree, pack

FILES = ["1.jpg", "2.jpg", "more/é 3.JPG", "unlisted.jpg"]
CLEAN = "file,label\n2.jpg,dog\n1.jpg,cat\nmore/é 3.JPG,dog\n"
EXPECTED = [("2.jpg", 1), ("1.jpg", 0), ("more/é 3.JPG", 1)]


@pytest.fixture
def load(tmp_path):
    def load(text, files=FILES, **options):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return pp.folder(make_tree(tmp_path / "photos", files), labels=tmp_path / "labels.csv", **options)

    return load


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Our pets, labelled,\nExported:,2024-01-01\n\n" + CLEAN,
    "all at once": "\ufeffsep=;\r\nPets, 2024;;\r\n;;\r\n" + CLEAN.replace(",", ";").replace("\n", ";\r\n"),
    "spaces and quotes": CLEAN.replace(",", ' , "').replace("\n", '"\n'),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "header in capitals": CLEAN.replace("file,label", "File ,LABEL"),
    "header twice": CLEAN + CLEAN,
    "row numbers": ",file,label\n0,2.jpg,dog\n1,1.jpg,cat\n2,more/é 3.JPG,dog\n",
    "swapped": "label,file\ndog,2.jpg\ncat,1.jpg\ndog,more/é 3.JPG",
    "backslashes": CLEAN.replace("more/", ".\\more\\"),
    "no extensions": CLEAN.replace(".jpg", "").replace(".JPG", ""),
    "base names": CLEAN.replace("more/", ""),
    "other case": CLEAN.replace("JPG", "jpg"),
    "whole paths": CLEAN.replace("1.jpg", "C:\\Users\\me\\photos\\1.jpg"),
    "spaces between": CLEAN.replace(",", "  "),
    "spaces between, and quotes": CLEAN.replace("more/é 3.JPG", '"more/é 3.JPG"').replace(",", " "),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("columns", [{}, {"file_column": "file", "label_column": "label"}], ids=["found", "named"])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(load, form, columns):
    data = load(SAVED[form], **columns)
    assert (data.categories, listed(data)) == (["cat", "dog"], EXPECTED)


def test_a_table_needs_no_header(load):
    assert listed(load(CLEAN.partition("\n")[2])) == EXPECTED
    assert listed(load("x,2.jpg,dog\ny,1.jpg,cat\n", file_column=1, label_column=2)) == EXPECTED[:2]


def test_columns_are_named_by_the_user(load):
    text = "Foto;Tier;Farbe\n1.jpg;Katze;rot, hell\n2.jpg;Hund;weiß\n"
    assert listed(load(text, label_column="Tier")) == [("1.jpg", 1), ("2.jpg", 0)]
    assert load(text, label_column="Farbe").categories == ["rot, hell", "weiß"]
    with pytest.raises(ValueError, match=r"\['Tier', 'Farbe'\].*label_column="):
        load(text)
    with pytest.raises(ValueError, match=r"no column 'Art'.*'Tier'"):
        load(text, label_column="Art")


def test_a_list_may_be_parted_by_spaces(load):
    assert listed(load("more/é 3.JPG 1\n1.jpg 0\n")) == [("more/é 3.JPG", 1), ("1.jpg", 0)]
    assert load("1.jpg Maine Coon\n2.jpg pug\n").categories == ["Maine Coon", "pug"]
    assert listed(load("#Image CLASS SPECIES\n1 7 2\n2 5 1\n", file_column=0, label_column=1)) == [
        ("1.jpg", 7),
        ("2.jpg", 5),
    ]


def test_a_column_for_each_class_gives_one_label(load):
    text = "filename, spot, fine, mold\n1.jpg, 0, 0, 1\n2.jpg, 1.0, 0.0, 0.0\n"
    assert (load(text).categories, listed(load(text))) == (["fine", "mold", "spot"], [("1.jpg", 1), ("2.jpg", 2)])
    assert listed(load(text.replace("\n", ",note\n"))) == listed(load(text))
    assert listed(load(text, categories=["mold", "spot"])) == [("1.jpg", 0), ("2.jpg", 1)]
    with pytest.raises(ValueError, match=r"line 4.*\['spot', 'mold'\].*metadata="):
        load(text + "unlisted.jpg, 1, 0, 1\n")


def test_many_files_of_one_name_are_told_apart_by_their_folders(load):
    files = [f"set/{number}/1.jpg" for number in range(12)]
    text = "file,label\nC:\\photos\\set\\11\\1.JPG,0\n3/1,1\n"
    assert listed(load(text, files=files)) == [("set/11/1.jpg", 0), ("set/3/1.jpg", 1)]


def test_rows_are_found_and_blamed_across_blocks(load, monkeypatch):
    monkeypatch.setattr("pixelpipe.readers.folder.label_table._AT_ONCE", 6)
    assert listed(load(CLEAN)) == listed(load(CLEAN + "1.jpg,cat\n")) == EXPECTED
    with pytest.raises(FileNotFoundError, match=r"line 6.*'5.jpg'"):
        load(CLEAN + "1.jpg,cat\n5.jpg,cat\n")


def test_whole_numbers_are_the_labels_themselves(load):
    text = "file,label\n1.jpg,1.000e+01\n2.jpg,2.0\n"
    assert listed(load(text)) == [("1.jpg", 10), ("2.jpg", 2)]
    assert len(load(text).categories) == 11
    assert listed(load(text, categories=list("abcdefghijk"))) == [("1.jpg", 10), ("2.jpg", 2)]
    assert listed(load(text, categories=["2", "10"])) == [("1.jpg", 1), ("2.jpg", 0)]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the csv module refuses the byte")
def test_a_zero_byte_after_a_name_shifts_no_class(load):
    assert load(CLEAN.replace("cat", "cat\0")).categories == ["cat", "dog"]


def test_categories_fix_the_labels(load):
    assert [label for _, label in listed(load(CLEAN, categories=["dog", "ant", "cat"]))] == [0, 2, 0]
    with pytest.raises(ValueError, match=r"line 3.*'cat'.*Did you mean 'cats'"):
        load(CLEAN, categories=["dog", "cats"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "4.jpg,cat\n", r"line 5.*no image '4.jpg'"),
        (CLEAN.replace("2.jpg", "4.jpg"), r"line 2.*no image '4.jpg'"),
        ("4.jpg,dog\n1.jpg,cat\n", r"line 1.*no image '4.jpg'"),
        ("Foto,Tier\n4,dog\n1,cat\n", r"line 1 or line 2 could be the header"),
        (CLEAN + "val/1.jpg,cat\n", r"no image 'val/1.jpg'"),
        (CLEAN + "1.jpg,dog\n", r"line 5.*'dog', but 'cat'"),
        (CLEAN + "unlisted.jpg,\n", r"line 5.*no label"),
        (CLEAN.replace("2.jpg,dog", "2.jpg,"), r"line 2.*no label"),
        ("2.jpg,\n1.jpg,cat\n", r"line 1.*no label"),
        (CLEAN + "unlisted.jpg,Cat\n", r"line 5.*'Cat' is 'cat' on line 3"),
        (CLEAN + "unlisted.jpg,cat.\n", r"line 5.*'cat.' is 'cat' on line 3"),
        (CLEAN + "unlisted.jpg,ｃａｔ\n", r"line 5.* is 'cat' on line 3"),
        ("file,label\n1.jpg,1.000\n2.jpg,1\n", r"line 2.*'1.000' is not a whole number"),
        (CLEAN + "unlisted.jpg,cat, tabby\n", r"line 5.*3 cells"),
        (CLEAN.replace("cat", '"cat'), r"line 3.*quote"),
        ("file,label\n1.jpg,0.5\n2.jpg,1\n", r"line 2.*'0.5' is not a whole number"),
        ("file,label\n1.jpg,1\n2.jpg,n/a\nunlisted.jpg,2\n", r"line 3.*'n/a' is not a whole number"),
        ('file,label,note\n1.jpg,cat,"torn\n2.jpg,dog,fine\n', r"line 2.*quote"),
        (CLEAN.encode("cp1252"), r"not UTF-8 text \(line 4\)"),
        ("", "empty"),
    ],
)
def test_a_table_that_would_lose_or_mislabel_a_sample_is_refused(load, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load(text)


def test_a_name_that_fits_two_images_is_refused(load):
    with pytest.raises(ValueError, match=r"'a/1.jpg', 'b/1.jpg'"):
        load("file,label\n1.jpg,cat\n", files=["a/1.jpg", "b/1.jpg"])


@pytest.mark.parametrize("kind", [None, "zip", "tar"])
def test_the_table_may_lie_among_the_images(tmp_path, kind):
    root = make_tree(tmp_path / "photos", FILES)
    (root / "labels.csv").write_text(CLEAN)
    assert listed(pp.folder(pack(root, kind, True) if kind else root, labels="labels.csv")) == EXPECTED
