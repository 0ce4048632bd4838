"""Classes that pass for their ordinary base class."""

from __future__ import annotations


class Lookalike(type):
    """A metaclass whose classes have the name of their `_ordinary` class, and are equal to it.

    So `type(image) == Image.Image` holds, and so does a look-up by class, such as that of torchvision's `fill={...}`.
    """

    _ordinary: type

    def __init__(cls, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **options)
        cls.__name__ = cls._ordinary.__name__

    def __eq__(cls, other: object) -> bool:
        return cls._ordinary is (other._ordinary if isinstance(other, Lookalike) else other)

    def __hash__(cls) -> int:
        return hash(cls._ordinary)

    # ABCMeta's caches would mistake one class for the other.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__
