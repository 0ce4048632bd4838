"""`pipe:COMMAND`: the output of a shell command that the user's own code gave."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pixelpipe.errors import SampleError
from pixelpipe.storage.cancel import interruptible
from pixelpipe.storage.errors import FetchError
from pixelpipe.storage.names import COMMAND, UntrustedName, redact_text
from pixelpipe.storage.origin import BLOCK, Origin, Reply, Version

_SUCCESS = (0, 128 + signal.SIGPIPE)  # as in `cat x | head`, where one end of a pipeline stops the other
_STDERR_BYTES = 2000


class CommandOrigin(Origin):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if isinstance(name, UntrustedName):
            raise SampleError(f"{self.name!r} came from data, so it is not run: a command must be given by your code")
        if os.environ.get("WDS_SECURE", "0") not in ("", "0"):
            raise ValueError(f"{self.name!r} is not run, because WDS_SECURE is set: unset it, or give a URL")
        self._command = name[len(COMMAND) :]

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # so that a whole pipeline can be ended
            ) as process,
        ):

            def kill() -> None:
                if process.returncode is None:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)

            def read() -> bytes:
                assert process.stdout is not None
                with interruptible(kill):
                    data = os.read(process.stdout.fileno(), BLOCK)
                    if data or process.wait() in _SUCCESS:
                        return data
                errors.seek(max(errors.seek(0, os.SEEK_END) - _STDERR_BYTES, 0))
                said = redact_text(errors.read().decode(errors="replace").strip()) or "it wrote nothing to stderr"
                raise FetchError(f"{self.name} failed with exit status {process.returncode}: {said}")

            try:
                yield Reply(Version(), 0, read)
            finally:
                kill()
