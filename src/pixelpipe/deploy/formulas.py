"""Symbolic image sizes, recorded as formulas so that a saved transform works at any size.

A transform works out its sizes with NumPy, on a column for each side of the images. Run on `Formula`s, it leaves a list
of operations that gives those sizes for any image, with no Python.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# By NumPy's names, on one number each. Their results are the same on every machine, and in native/torch/recipe.cpp.
FUNCTIONS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "minimum": min,
    "maximum": max,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "negative": operator.neg,
    "absolute": abs,
    "sqrt": math.sqrt,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
    "where": lambda truth, chosen, otherwise: chosen if truth else otherwise,
}
_ON_BOOLS = {"bitwise_and": "minimum", "logical_and": "minimum", "bitwise_or": "maximum", "logical_or": "maximum"}


class NoFormula(Exception):
    """An operation on a column cannot be recorded as a formula."""


def text_of(value: Any) -> str:
    """A number, or `%n` for value n."""
    if isinstance(value, Formula):
        return value.text
    if np.ndim(value) or not math.isfinite(value):
        raise NoFormula("a column has lost its formula")
    return repr(float(value))


class FormulaList:
    """Values 0 and 1 are an image's height and width. Each entry of `lines` is one more: a function and operands."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, ...]] = []

    def sides(self) -> tuple[Formula, Formula]:
        return Formula.of(self, "%0", np.int64), Formula.of(self, "%1", np.int64)

    def add(self, name: str, operands: Iterable[object], dtype: DTypeLike | None) -> Formula:
        if name not in FUNCTIONS:
            raise NoFormula(f"{name} has no formula")
        line = (name, *map(text_of, operands))
        if line not in self.lines:
            self.lines.append(line)
        return Formula.of(self, f"%{self.lines.index(line) + 2}", dtype)


class Formula(np.ndarray[Any, Any]):
    """A column that records the NumPy operations on it. It has no rows, so that a transform takes every branch.

    One that NumPy makes in any other way, as by indexing, has no `text`, and using it raises NoFormula.
    """

    formulas: FormulaList
    text: str

    @staticmethod
    def of(formulas: FormulaList, text: str, dtype: DTypeLike | None) -> Formula:
        formula = np.zeros(0, dtype).view(Formula)
        formula.formulas, formula.text = formulas, text
        return formula

    def __getattr__(self, name: str) -> object:
        raise (NoFormula if name in ("formulas", "text") else AttributeError)(name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: object) -> Formula:
        if method != "__call__" or options:
            raise NoFormula(f"{ufunc.__name__}.{method} has no formula")
        dtype, name = ufunc(*map(_plain, operands)).dtype, ufunc.__name__
        if dtype.kind == "b" and name in ("invert", "logical_not"):
            return self.formulas.add("equal", (*operands, 0), dtype)
        return self.formulas.add(_ON_BOOLS.get(name, name) if dtype.kind == "b" else name, operands, dtype)

    def __array_function__(
        self, function: Callable[..., object], types: Iterable[type], arguments: Any, options: Any
    ) -> object:
        if function is np.where:
            return self.formulas.add("where", arguments, np.where(*map(_plain, arguments)).dtype)
        if function is np.copyto:
            target, source = arguments
            target[:] = np.where(options["where"], source, target) if "where" in options else source
            return None
        return super().__array_function__(function, types, arguments, options)

    def __setitem__(self, place: object, value: object) -> None:
        if not (isinstance(place, slice) and place == slice(None)):
            raise NoFormula("a part of a column has no formula")
        self.text = value.astype(self.dtype).text if isinstance(value, Formula) else text_of(self.dtype.type(value))

    def copy(self, *_: object, **__: object) -> Formula:
        return Formula.of(self.formulas, self.text, self.dtype)

    def astype(self, dtype: DTypeLike | None, *_: object, **__: object) -> Any:
        if np.dtype(dtype).kind in "iu" and self.dtype.kind == "f":
            return self.formulas.add("trunc", [self], dtype)
        return Formula.of(self.formulas, self.text, dtype)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Formula) else value
