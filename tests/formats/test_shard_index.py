import json

import pytest

from pixelpipe.formats.shard_index import Shard, dump_index, parse_index
from tests.storage.server import PAGE


def index_of(url, **more):
    return json.dumps({"shardlist": [{"url": url, "nsamples": 3}], **more}).encode()


def test_the_format_is_pinned():
    assert json.loads(dump_index([Shard("a.tar", 3, 10240)], ["cat"])) == {
        "__kind__": "wids-shard-index-v1",
        "wids_version": 1,
        "shardlist": [{"url": "a.tar", "nsamples": 3, "filesize": 10240}],
        "categories": ["cat"],
    }


@pytest.mark.parametrize(
    ("index", "url", "more", "expected"),
    [
        ("/data/i.json", "a.tar", {}, "/data/a.tar"),
        ("/data/i.json", "/other/a.tar", {}, "/other/a.tar"),
        ("/data/i.json", "a.tar", {"base": "gs://b/x"}, "gs://b/x/a.tar"),
        ("s3://b/x/i.json", "y/a.tar", {}, "s3://b/x/y/a.tar"),
        ("https://h/x/i.json?sig=a/b", "a.tar", {}, "https://h/x/a.tar"),
        ("https://h/x/i.json", "run#2 why?-0.tar", {}, "https://h/x/run%232 why%3F-0.tar"),
        ("https://h/x/i.json", "a%20b.tar?v=1.2", {}, "https://h/x/a%20b.tar?v=1.2"),
        ("https://h/x/i.json", "/a.tar", {}, "https://h/a.tar"),
        ("https://h/x/i.json", "s3://b/a.tar", {}, "s3://b/a.tar"),
    ],
)
def test_urls_are_relative_to_the_index(index, url, more, expected):
    assert parse_index(index_of(url, **more), index) == ([Shard(expected, 3)], None, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PAGE, "HTML page"),
        (b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 9, "not JSON"),
        (b"[]", "shardlist"),
        (b'{"shardlist": [{"url": "a.tar", "nsamples": -1}]}', "nsamples"),
        (index_of("a.tar", wids_version=2), "upgrade"),
        (index_of("a.tar", pixelpipe={"version": 2}), "upgrade"),
        (
            index_of("a.tar", pixelpipe={"members": {"x": {"field": "x", "type": "number object"}}, "decode": {}}),
            "damaged",
        ),
        (index_of("a.tar", datasets=[{"source_url": "other.json"}]), "shardlist"),
        (index_of("a.tar", base="pipe:cat "), "command"),
        (index_of("simplecache::s3://b/a.tar"), "chain"),
        (index_of("file:///data/a.tar"), "is remote"),
    ],
)
def test_a_bad_index_is_named_with_the_cause(data, cause):
    with pytest.raises(ValueError, match=f"https://h/i.json.*{cause}"):
        parse_index(data, "https://h/i.json")


def test_a_count_written_with_a_point_and_a_version_written_as_text_are_read():
    shards, *_ = parse_index(b'{"wids_version": "1", "shardlist": [{"url": "a.tar", "nsamples": 1200.0}]}', "/i.json")
    assert [(shard.nsamples, type(shard.nsamples)) for shard in shards] == [(1200, int)]
