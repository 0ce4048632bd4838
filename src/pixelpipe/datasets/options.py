"""What a dataset says of itself, and one choice of its options."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from pixelpipe.readers.options import category_names, closest

_IMMUTABLE = "cannot change {!r}, since a DatasetConfig is immutable; make another with DatasetConfig(config, ...)"


class DatasetConfig(Mapping[str, Any]):
    """An immutable, hashable mapping whose keys are attributes too. It is built like a dict."""

    __slots__ = ("_options",)
    _options: dict[str, Any]

    def __init__(self, /, *args: Any, **options: object) -> None:
        object.__setattr__(self, "_options", dict(*args, **options))

    def __getitem__(self, name: str) -> Any:
        return self._options[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def __len__(self) -> int:
        return len(self._options)

    def __getattr__(self, name: str) -> Any:
        if name not in self._options:
            raise AttributeError(f"{self!r} has no option {name!r}")
        return self._options[name]

    def __setitem__(self, name: str, value: object) -> NoReturn:
        raise TypeError(_IMMUTABLE.format(name))

    def __delitem__(self, name: str) -> NoReturn:
        raise TypeError(_IMMUTABLE.format(name))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(_IMMUTABLE.format(name))

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(_IMMUTABLE.format(name))

    def __hash__(self) -> int:
        return hash(frozenset(self._options.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._options,)

    def __repr__(self) -> str:
        return f"DatasetConfig({', '.join(f'{name}={value!r}' for name, value in self.items())})"


class DatasetInfo:
    """A dataset's name, classes, credits and options.

    `categories` is a sequence of names, a count, or the path of a file with a name per line. `valid_options` maps each
    option to its values, the default first. Without `split` there, the one split is "train".
    """

    def __init__(
        self,
        name: str,
        *,
        categories: Sequence[str] | int | str | os.PathLike[str],
        citation: str | None = None,
        homepage: str | None = None,
        license: str | None = None,
        valid_options: Mapping[str, Sequence[object]] | None = None,
    ) -> None:
        if name in ("", ".", "..") or "/" in name:
            raise ValueError(f"a dataset's name is also its folder's, so it cannot be {name!r}")
        self.name = name
        self.categories = category_names(categories)
        self.citation = citation
        self.homepage = homepage
        self.license = license
        self.valid_options: dict[str, list[Any]] = {"split": ["train"]}
        for option, values in (valid_options or {}).items():
            if isinstance(values, str) or not len(values):
                raise ValueError(
                    f"valid_options[{option!r}] of {name} is {values!r}; give a list of at least one value"
                )
            self.valid_options[option] = list(values)

    def __repr__(self) -> str:
        return f"DatasetInfo({self.name!r}, categories={len(self.categories)}, valid_options={self.valid_options})"

    @property
    def default_config(self) -> DatasetConfig:
        """The first value of each option."""
        return DatasetConfig({option: values[0] for option, values in self.valid_options.items()})

    def make_config(self, **options: object) -> DatasetConfig:
        """The defaults, overridden. A value may be given as it prints, so 2017 and "2017" are the same year."""
        config = dict(self.default_config)
        for option, value in options.items():
            if option not in config:
                raise ValueError(f"{self.name} has no option {option!r}. {closest(option, config)}")
            allowed = self.valid_options[option]
            matches = [one for one in allowed if one == value] or [one for one in allowed if str(one) == str(value)]
            if not matches:
                raise ValueError(f"{self.name} has no {option}={value!r}. {closest(value, allowed)}")
            config[option] = matches[0]
        return DatasetConfig(config)
