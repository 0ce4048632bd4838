"""Text files that people write: lists of names, tables and labels."""


def decoded(data: bytes, name: str, save_as: str = "UTF-8") -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{name} is not UTF-8 text (line {line}): save it as {save_as}") from None


def lines(data: bytes, name: str) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line for line in map(str.strip, decoded(data, name).splitlines()) if line]
