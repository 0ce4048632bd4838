"""Columns that write down what is computed from them.

A transform works out its sizes with NumPy, on a column for each side of the images. Run on `Formula`s, it leaves a list
of operations that gives those sizes for any image, with no Python.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

# By NumPy's names, on one number each. Their results are the same on every machine, and in native/torch/recipe.cpp.
FUNCTIONS: dict[str, Callable[..., Any]] = {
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
_ON_TRUTHS = {"bitwise_and": "minimum", "logical_and": "minimum", "bitwise_or": "maximum", "logical_or": "maximum"}


class NoFormula(Exception):
    """Something was done to a column that cannot be written down."""


def text_of(value: Any) -> str:
    """A number, or `%n` for value n."""
    if isinstance(value, Formula):
        return value.text
    if np.ndim(value) or not math.isfinite(value):
        raise NoFormula("a column has lost its formula")
    return repr(float(value))


class Sheet:
    """Values 0 and 1 are an image's height and width. Each entry of `lines` is one more: a function and operands."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, ...]] = []

    def sides(self) -> tuple[Formula, Formula]:
        return Formula.of(self, "%0", np.int64), Formula.of(self, "%1", np.int64)

    def write(self, name: str, operands: Any, dtype: Any) -> Formula:
        if name not in FUNCTIONS:
            raise NoFormula(f"{name} has no formula")
        line = (name, *map(text_of, operands))
        if line not in self.lines:
            self.lines.append(line)
        return Formula.of(self, f"%{self.lines.index(line) + 2}", dtype)


class Formula(np.ndarray[Any, Any]):
    """An array of no rows, so that a transform takes every branch. One that NumPy makes behind its back has no
    formula, and using it raises NoFormula."""

    sheet: Sheet
    text: str

    @staticmethod
    def of(sheet: Sheet, text: str, dtype: Any) -> Formula:
        formula = np.zeros(0, dtype).view(Formula)
        formula.sheet, formula.text = sheet, text
        return formula

    def __getattr__(self, name: str) -> Any:
        raise (NoFormula if name in ("sheet", "text") else AttributeError)(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NoFormula(f"{ufunc.__name__}.{method} has no formula")
        dtype, name = ufunc(*map(_plain, operands)).dtype, ufunc.__name__
        if dtype.kind == "b" and name in ("invert", "logical_not"):
            return self.sheet.write("equal", (*operands, 0), dtype)
        return self.sheet.write(_ON_TRUTHS.get(name, name) if dtype.kind == "b" else name, operands, dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return self.sheet.write("where", arguments, np.where(*map(_plain, arguments)).dtype)
        if function is np.copyto:
            target, source = arguments
            target[:] = np.where(options["where"], source, target) if "where" in options else source
            return None
        return super().__array_function__(function, types, arguments, options)

    def __setitem__(self, place: Any, value: Any) -> None:
        if not (isinstance(place, slice) and place == slice(None)):
            raise NoFormula("a part of a column has no formula")
        self.text = value.astype(self.dtype).text if isinstance(value, Formula) else text_of(self.dtype.type(value))

    def copy(self, *_: Any, **__: Any) -> Formula:
        return Formula.of(self.sheet, self.text, self.dtype)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        if np.dtype(dtype).kind in "iu" and self.dtype.kind == "f":
            return self.sheet.write("trunc", [self], dtype)
        return Formula.of(self.sheet, self.text, dtype)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Formula) else value
