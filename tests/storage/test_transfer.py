"""Streams from `.popen()` give the right bytes through faults, or a clear error."""

import email.utils
import logging
import pickle
import shutil
import ssl
import subprocess
import threading
import time

import pytest

import pixelpipe as pp
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.errors import CancelledError
from pixelpipe.storage.http import same_site
from tests.storage.making import noise
from tests.storage.server import Cut, Server, Stall, Status

DATA = noise(3_000_000)


def opened(url, **options):
    return pp.urls([url]).popen(**options)[0][1]


def test_nothing_is_requested_until_the_stream_is_read(server):
    stream = opened(server.put("a", b"one\ntwo\n"))
    assert not server.requests
    assert (stream.read(2), stream.tell(), list(stream)) == (b"on", 2, [b"e\n", b"two\n"])
    assert pickle.loads(pickle.dumps(stream)).read() == b"one\ntwo\n"


@pytest.mark.parametrize("lacks", ["nothing", "ranges", "etags", "lengths"])
def test_a_cut_connection_is_resumed(server, lacks):
    setattr(server, lacks, False)
    server.fail("a", Cut(1_500_000), Cut(1_200_000))
    assert opened(server.put("a", DATA)).read() == DATA
    assert ("Range" in server.requests[-1].headers) == (lacks != "etags")


def test_progress_renews_the_retries_even_in_small_steps(server):
    server.fail("a", *[Cut(1000)] * 20)
    assert opened(server.put("a", DATA[:20_500])).read() == DATA[:20_500]
    assert server.requests[-1].headers["Range"] == "bytes=20000-"


def test_503_is_retried(server):
    server.fail("a", Status(503), Status(502), Status(500))
    assert opened(server.put("a", DATA)).read() == DATA


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, as_date):
    wait = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1"
    server.fail("a", Status(429, {"Retry-After": wait}))
    assert opened(server.put("a", b"x")).read() == b"x"
    assert server.requests[1].time - server.requests[0].time > 0.5


def test_a_retry_after_of_hours_is_an_error_and_not_a_hang(server):
    server.fail("a", Status(429, {"Retry-After": "86400"}))
    with pytest.raises(pp.FetchError, match="wait 86400 seconds"):
        opened(server.put("a", b"x")).read()


def test_a_stall_times_out_and_is_resumed(server, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_TIMEOUT", "0.5")
    server.fail("a", Stall(2_000_000))
    assert opened(server.put("a", DATA)).read() == DATA
    assert "Range" in server.requests[-1].headers


@pytest.mark.parametrize(("fault", "cause"), [(Status(503), "503"), (Cut(0), "broken"), (Stall(0), "stalled")])
def test_a_lasting_fault_ends_in_an_error_that_names_the_url(server, monkeypatch, fault, cause):
    monkeypatch.setenv("PIXELPIPE_RETRIES", "1")
    monkeypatch.setenv("PIXELPIPE_TIMEOUT", "0.3")
    server.fail("a", fault, fault)
    stream = opened(url := server.put("a", DATA))
    for _ in range(2):  # reading again must not look like the end of the file
        with pytest.raises(pp.FetchError, match=f"{url}.*{cause}.*2 attempts"):
            stream.read()


def test_404_is_not_retried(server):
    with pytest.raises(pp.FetchError, match="404"):
        opened(server.url("a")).read()
    assert server.gets() == 1


@pytest.mark.parametrize("etags", [True, False])
def test_a_file_that_changes_is_never_spliced(server, etags):
    server.etags, new = etags, noise(len(DATA), 1)
    url = server.put("a", DATA)
    server.fail("a", Cut(1_500_000, then=lambda: server.put("a", new)))
    with pytest.raises(pp.FetchError, match="changed"):
        opened(url).read()  # some bytes are handed out already
    server.fail("a", Cut(1_500_000, then=lambda: server.put("a", DATA)))
    assert opened(url).getvalue() == DATA


@pytest.mark.parametrize("validator", ["weak tag", "recent time", "a tag only at first"])
def test_ranges_are_joined_only_under_a_strong_validator(server, validator):
    server.tag, new = 'W/"1"' if validator == "weak tag" else None, noise(len(DATA), 1)
    if validator == "recent time":
        server.etags, server.modified = False, email.utils.formatdate(time.time() + 600, usegmt=True)

    def change():
        server.put("a", new)
        server.etags = validator == "weak tag"

    server.fail("a", Cut(1_500_000, then=change))
    assert opened(server.put("a", DATA)).getvalue() == new


def test_an_old_time_is_a_strong_validator(server):
    server.etags, server.modified = False, "Mon, 01 Jan 2024 00:00:00 GMT"
    server.fail("a", Cut(1000))
    assert opened(server.put("a", DATA)).read() == DATA
    assert server.requests[-1].headers["Range"] == "bytes=1000-"


def test_replicas_with_one_tag_and_different_times_hold_one_file(server):
    server.modified = "Mon, 01 Jan 2024 00:00:00 GMT"
    server.fail("a", Cut(1000, then=lambda: setattr(server, "modified", "Tue, 02 Jan 2024 00:00:00 GMT")))
    assert opened(server.put("a", DATA)).read() == DATA


def test_a_default_port_is_the_same_site():
    assert same_site("https://h:443/a", "https://h/b") and same_site("https://h/a", "http://h:80/b")
    assert not same_site("https://h:80/a", "https://h/b") and not same_site("http://h/a", "https://h/b")


def test_a_login_follows_a_redirect_only_within_the_site(server):
    with Server() as other:
        server.fail("a", Status(302, {"Location": server.url("b")}))
        server.fail("b", Status(302, {"Location": other.put("c", b"x")}))
        assert opened(server.url("a").replace("//", "//me:pw@")).read() == b"x"
        assert ["authorization" in request.headers for request in server.requests + other.requests] == [1, 1, 0]


def test_headers_follow_a_redirect_only_within_the_site(server):
    with Server() as other:
        server.fail("a", Status(302, {"Location": "/b"}))
        server.fail("b", Status(307, {"Location": other.put("c", b"x")}))
        assert opened(server.url("a"), headers={"X-Key": "k"}).read() == b"x"
        assert [request.headers.get("X-Key") for request in server.requests + other.requests] == ["k", "k", None]


def test_a_redirect_loop_is_an_error(server):
    server.fail("a", *[Status(302, {"Location": "/a"})] * 20)
    with pytest.raises(pp.FetchError, match="redirects more than"):
        opened(server.url("a")).read()


def test_the_proxy_variables_are_used(server, monkeypatch):
    with Server() as proxy:
        url = server.put("a", b"direct")
        proxy.put("a", b"proxied")
        monkeypatch.setenv("http_proxy", proxy.root)
        assert opened(url).read() == b"proxied"
        assert proxy.requests[0].target == url
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert opened(url).read() == b"direct"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_needs_a_trusted_certificate_and_then_resumes_like_http(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Server(tls) as secure:
        with pytest.raises(pp.FetchError, match="CERTIFICATE_VERIFY_FAILED"):
            opened(url := secure.put("a", DATA)).read()
        for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            with monkeypatch.context() as patch:
                for other in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
                    patch.delenv(other, raising=False)
                patch.setenv(variable, str(tmp_path / "cert"))
                secure.fail("a", Cut(1_500_000))
                assert opened(url).read() == DATA


def test_offline_forbids_the_network(server, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_OFFLINE", "1")
    with pytest.raises(pp.FetchError, match="PIXELPIPE_OFFLINE"):
        opened(server.put("a", b"x")).read()
    assert not server.requests


def test_credentials_are_sent_but_reach_no_log_or_error(server, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.url("a?X-Amz-Credential=HUSH&X-Amz-Signature=HUSH&token=HUSH").replace("//", "//me:HUSH@")
    server.fail("a", Status(503), Status(403))
    pipe = pp.urls(url).popen(headers={"X-Key": "HUSH"}).map(lambda pair: pair[1].read())
    with pytest.raises(pp.FetchError, match="403") as caught:
        list(pipe)
    assert server.requests[0].target.endswith("token=HUSH")
    assert server.requests[0].headers["authorization"] == "Basic bWU6SFVTSA=="
    assert "GET /a" in caplog.text
    assert "HUSH" not in f"{caplog.text} {caught.value} {vars(caught.value)} {pipe!r} {pipe.explain()}"


def test_a_stalled_read_can_be_cancelled(server):
    server.fail("a", stall := Stall(10))
    cancellation = Cancellation()
    threading.Thread(target=lambda: (stall.reached.wait(), time.sleep(0.05), cancellation.cancel())).start()
    with cancellation.applied(), pytest.raises(CancelledError):
        opened(server.put("a", DATA)).read()
    assert server.gets() == 1
