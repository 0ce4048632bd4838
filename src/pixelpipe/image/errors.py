"""The error for an image that cannot be decoded."""


class DecodeError(ValueError):
    """A file is not an image that can be decoded. The message names the file and the cause."""


def undecodable(name: str, cause: object) -> DecodeError:
    return DecodeError(f"cannot decode {name}: {cause}")


def name_of(source: object) -> str:
    """What errors call a source."""
    return str(getattr(source, "name", "an image in memory"))
