import pytest
from braceexpand import braceexpand

import pixelpipe as pp
from pixelpipe.storage.names import identity, redact
from pixelpipe.storage.sizes import parse_size


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Algorithm=A&X-Amz-Credential={0}&X-Amz-Date={0}&X-Amz-Security-Token={0}&X-Amz-Signature={0}",
        "AWSAccessKeyId={0}&Expires={0}&Signature={0}",
        "X-Goog-Credential={0}&X-Goog-Signature={0}",
        "Policy={0}&Signature={0}&Key-Pair-Id={0}",
        "sv=2024&se={0}&sp=r&sr=b&skoid={0}&sig={0}",
    ],
)
def test_signing_again_keeps_a_urls_identity(query):
    for signed in (query.format(1), query.format(2)):
        assert identity(f"https://h/a.tar?{signed}") == redact(f"https://h/a.tar?{signed}") == "https://h/a.tar"
        assert identity(f"https://h/a.tar?versionId=7&{signed}") == "https://h/a.tar?versionId=7"


@pytest.mark.parametrize("parameter", ["id", "key", "token", "expires", "sp"])
def test_other_parameters_tell_files_apart(parameter):
    assert identity(f"https://h/get?{parameter}=1") != identity(f"https://h/get?{parameter}=2")


@pytest.mark.parametrize(
    "name",
    [
        "https://me:HUSH@h/a.tar",
        "https://HUSH@h/a.tar",
        "https://h/a.tar?access_token=HUSH&x=1",
        "pipe:curl -H 'Authorization: Bearer HUSH' https://h/a.tar",
        'pipe:curl -H "X-Api-Key:HUSH" https://h/a.tar',
        "pipe:curl -u me:HUSH https://h/a.tar",
        "pipe:curl 'https://h/a.tar?Signature=HUSH'",
        "pipe:AWS_SECRET_ACCESS_KEY=HUSH aws s3 cp s3://h/a.tar -",
        "pipe:wget --password=HUSH -O- https://h/a.tar",
    ],
)
def test_shown_names_keep_the_file_and_lose_the_secret(name):
    assert "HUSH" not in redact(name)
    assert "h/a.tar" in redact(name)


@pytest.mark.parametrize(
    ("text", "size"),
    [("200GB", 2 * 10**11), ("1.5 MiB", 3 << 19), ("10k", 10**4), ("1e9", 10**9), (1e18, 10**18), (7, 7)],
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert parse_size(text, "max_size") == size


@pytest.mark.parametrize("text", ["lots", "-1", 0, "1,5GB", "", True])
def test_a_bad_size_names_itself(text):
    with pytest.raises(ValueError, match=r"max_size is .*200GB"):
        parse_size(text, "max_size")


@pytest.mark.parametrize(
    "braces",
    [
        "{000..012}",
        "{8..11}",
        "{0..10}",
        "{3..01}",
        "{a,b}-{1..2}",
        "{0..9..3}",
        "{a..c}",
        "{-02..3}{9..0..-4}{0..2..0}",
        "{a,{1..3}x,{,b}}{}{c}{-1..1}",
    ],
)
def test_braces_expand_as_in_a_shell(braces):
    pattern = f"s3://bucket/x-{braces}.tar"
    assert list(pp.urls(pattern)) == list(braceexpand(pattern))


@pytest.mark.parametrize(
    "braces",
    [
        "{0..999999999}",
        "{a,b}-{0..999999999}",
        "{a,{0..99999999..2}}",
        "{0..999}" * 3,
        "{a,b}" * 40,
        "{x," + "{a,b}" * 40 + "}",
        "{0.." + "9" * 30 + "}",
    ],
)
def test_a_range_with_a_typo_is_refused_before_it_is_expanded(braces):
    with pytest.raises(ValueError, match="over 10,000,000 names"):
        pp.urls(f"x-{braces}.tar")


def test_braces_may_be_nested_twenty_deep():
    assert len(pp.urls("{a," * 20 + "{1..3}" + "}" * 20)) == 23
    with pytest.raises(ValueError, match="nested over 20 deep"):
        pp.urls("{a," * 21 + "}" * 21)


def test_millions_of_names_are_made_on_demand():
    names = pp.urls("{train,val}/{0..4}-{000000..999999}.tar")
    assert (len(names), names[7_000_012]) == (10**7, "val/2-000012.tar")


def test_a_container_is_no_secret():
    assert redact(name := "abfss://photos@account.dfs.core.windows.net/a.tar") == name
    assert redact("s3://key:HUSH@bucket/a.tar") == "s3://bucket/a.tar"


def test_patterns_are_split_and_take_variables(monkeypatch):
    monkeypatch.setenv("WDS_ROOT", "gs://b")
    assert list(pp.urls("${ROOT}/{1..2}.tar::http://[::1]/c.tar")) == [
        "gs://b/1.tar",
        "gs://b/2.tar",
        "http://[::1]/c.tar",
    ]
    with pytest.raises(ValueError, match="WDS_OTHER"):
        pp.urls("${OTHER}/a.tar")


def test_a_list_is_taken_as_it_is(tmp_path):
    assert list(pp.urls(["{1..2}*", tmp_path])) == ["{1..2}*", str(tmp_path)]


def test_wildcards_give_sorted_files_and_no_hidden_ones(tmp_path):
    for name in ("b.tar", "a.tar", "._a.tar", "[1]{a,b}.tgz"):
        (tmp_path / name).touch()
    (tmp_path / "folder.tar").mkdir()
    assert list(pp.urls(tmp_path / "*.tar")) == [str(tmp_path / "a.tar"), str(tmp_path / "b.tar")]
    assert list(pp.urls(tmp_path / "[1]{a,b}.tgz")) == [str(tmp_path / "[1]{a,b}.tgz")]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("/nowhere/*.tar", "no file matches"), ("http://h/*.tar", "cannot list"), ("a{1..2.tar", "braces"), ([], "empty")],
)
def test_a_pattern_that_names_nothing_says_why(spec, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        pp.urls(spec)
