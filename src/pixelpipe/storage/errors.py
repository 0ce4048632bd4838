"""What can go wrong in getting bytes."""


class FetchError(OSError):
    """Remote bytes could not be had, after retries. No error policy skips it, since the sample itself may be fine."""


class ChecksumError(FetchError):
    """A file is not the one that was expected."""


class TransientError(FetchError):
    """A failure that another attempt may get past. `wait` is how many seconds the server asked for."""

    wait = 0.0


class ChangedError(FetchError):
    """A remote file was replaced while it was being read."""


class CancelledError(FetchError):
    """Whoever wanted the bytes has gone."""
