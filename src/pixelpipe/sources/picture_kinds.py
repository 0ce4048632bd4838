"""What the name of a field of image files says of their content."""

from __future__ import annotations

import re

from pixelpipe.fields import is_depth

_PHOTO = re.compile("masked|(?:instance|labell?ed|annotated)[-_ ]?(?:image|img|photo)", re.IGNORECASE)


def picture_kind(name: str) -> str:
    """The kind of a field of image files, going by its name: `segmentation`, `map` or `image`."""
    if re.search("mask|seg|label|instance|annot|trimap", name, re.IGNORECASE) and not _PHOTO.search(name):
        return "segmentation"
    return "map" if is_depth(name) else "image"
