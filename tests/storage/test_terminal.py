"""Names from data never reach a terminal as control codes."""

import logging

import pytest

import pixelpipe as pp
from pixelpipe.storage import progress
from pixelpipe.storage.terminal import warn
from tests.storage.making import tar_of

NAME, SHOWN = "é\x1b[31m\nforged", "é\\x1b[31m\\nforged"


def test_logs_warnings_and_progress_bars_show_escapes(caplog, capsys, monkeypatch):
    logging.getLogger("pixelpipe").warning("bad sample %s", NAME)
    assert caplog.messages == [f"bad sample {SHOWN}"]
    with pytest.warns(UserWarning) as caught:
        warn(NAME)
    assert (str(caught[0].message), caught[0].filename) == (SHOWN, __file__)
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    with progress.progress(NAME, 1) as advance:
        advance(1)
    assert SHOWN in capsys.readouterr().err


def test_errors_of_archives_and_transfers_show_escapes(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of({NAME: bytes(9000)})[:3000])
    for name in (tmp_path / "a.tar", f"memory://{NAME}"):
        with pytest.raises((ValueError, pp.FetchError)) as caught:
            list(pp.urls([name]).popen().members())
        assert SHOWN in str(caught.value)
