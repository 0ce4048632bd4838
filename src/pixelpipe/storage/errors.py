"""What can go wrong in getting bytes."""


class FetchError(OSError):
    """Remote bytes could not be had, after retries. No error policy skips it, since the sample itself may be fine."""
