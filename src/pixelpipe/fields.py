"""What the fields of a sample mean to a transform."""


def is_object_field(name: str) -> bool:
    """Whether the field has one entry for each object. A name that starts with `object_` declares one."""
    known = ["boxes", "labels", "masks", "keypoints", "iscrowd", "area", "difficult", "truncated"]
    return name in known or name.startswith("object_")


def is_spatial_field(name: str) -> bool:
    """Whether the field must move when the image's pixels do."""
    return name in ["boxes", "masks", "keypoints", "segmentation"]
