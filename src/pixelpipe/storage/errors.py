"""The errors of fetching, and how to tell a fault of the machine from one of a file."""

import errno

from pixelpipe.storage.terminal import printable

# A lack of memory, descriptors or space, and a disk or a mount that does not answer.
_MACHINE_FAULTS = frozenset(
    {errno.ENOMEM, errno.ENOBUFS, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT}
    | {errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN}
)


def is_machine_fault(error: BaseException) -> bool:
    """Whether an error says something about this machine, and nothing about the file that was being read."""
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _MACHINE_FAULTS)


class FetchError(OSError):
    """Remote bytes could not be had, after retries. No error policy skips it, since the sample itself may be fine."""

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


class ChecksumError(FetchError):
    """A file is not the one that was expected."""


class TransientError(FetchError):
    """A failure that another attempt may get past. `wait` is how many seconds the server asked for."""

    wait = 0.0


class OfflineError(FetchError):
    """The user has forbidden the network."""


class ChangedError(FetchError):
    """A remote file, or a local one that had been indexed, was replaced while it was being read."""


class CancelledError(FetchError):
    """The work was cancelled, as when a loop over a Loader ends early."""
