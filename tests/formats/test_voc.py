import pytest

from pixelpipe.readers.voc import read_voc
from tests.datasets.making import voc_xml

CLEAN = voc_xml(("chèvre", 3, 1, 9, 8, "<difficult>1</difficult>"))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("è", "e\u0300").encode(),
        f'\r\n<?xml version="1.0" encoding="ISO-8859-1"?>{CLEAN}'.encode("latin1"),
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:tool" verified="yes">').encode(),
        f'<?xml version="1.0" encoding="GB2312"?>{CLEAN}'.encode("gb2312"),
        CLEAN.replace("bndbox", "polygon").replace("min>", "1>").replace("max>", "2>").encode(),
        CLEAN.replace(">", ">\r\n\t").encode(),
        voc_xml(("chèvre", "9.0", 8, 3, 0, "<difficult>True</difficult><truncated>Unspecified</truncated>")).encode(),
    ],
)
def test_what_tools_write_reads_the_same(data):
    assert read_voc(data, "a.xml") == ((11, 17), [("chèvre", (2, 0, 9, 8), True, False)])


def test_parts_are_not_objects():
    hand = "<part><name>hand</name><bndbox><xmin>5</xmin><ymin>5</ymin><xmax>6</xmax><ymax>6</ymax></bndbox></part>"
    objects = read_voc(voc_xml(("person", 2, 2, 9, 8, hand)).encode(), "a.xml").objects
    assert objects == [("person", (1, 1, 9, 8), False, False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-5], "not valid XML"),
        ("<annotations/>", "starts with <annotations>"),
        (voc_xml(("cat", "3,5", 1, 9, 8)), "<xmin> is '3,5'"),
        (voc_xml(("cat", 3, 1, "nan", 8)), "number 1 .cat., <xmax> is 'nan'"),
        (voc_xml(("", 3, 1, 9, 8)), "has no <name>"),
        ("<annotation><object><name>cat</name></object></annotation>", "has no <bndbox>"),
    ],
)
def test_bad_files_are_named_with_the_cause(text, message):
    with pytest.raises(ValueError, match=f"a.xml.*{message}"):
        read_voc(text.encode(), "a.xml")
