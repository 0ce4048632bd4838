"""The files that operating systems and editors leave among the user's own."""

import re

_NAMES = frozenset(
    {
        "$RECYCLE.BIN",
        "@eaDir",
        "Desktop.ini",
        "Icon\r",
        "System Volume Information",
        "Thumbs.db",
        "__MACOSX",
        "__pycache__",
        "desktop.ini",
        "lost+found",
        "thumbs.db",
    }
)
_MAC_METADATA = re.compile(r"(?:^|/)(?:__MACOSX/|\._[^/]*$)")


def is_litter(name: str) -> bool:
    """Whether one part of a path is hidden (`.DS_Store`, `._*`, `.ipynb_checkpoints`) or a system's own."""
    return name[:1] == "." or name in _NAMES


def without_litter(names: list[str]) -> list[str]:
    return [name for name in names if name[:1] != "." and name not in _NAMES]


def is_mac_metadata(path: str) -> bool:
    """Whether an archive's member only describes another. It is left out even where hidden files are not."""
    return _MAC_METADATA.search(path) is not None
