"""Traced values that are not plain arrays: pandas objects, and selections by a traced mask.

Each is a tracer with a *tag*. Elementwise arithmetic requires equal tags and keeps them, and a
reduction skips the entries that the tag excludes. Whatever else would differ from the untraced
function raises.
"""

from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.tracer import Tracer, asarray, get_shape, overload

_REDUCTIONS = ("sum", "mean", "var", "std", "max", "min")


class Proxy(NDArrayOperatorsMixin):
    """A tracer ``data`` with a ``tag``."""

    __array_priority__ = __pandas_priority__ = 20_000
    remedy: str

    def __init__(self, data: Any, tag: Any) -> None:
        self.data, self.tag = data, tag

    dtype = property(lambda self: self.data.dtype)

    def to_tracer(self) -> Any:
        """Return the equivalent array."""
        raise self.make_error("this operation")

    def get_operand(self, x: Any) -> Any:
        """Return the array that stands for ``x`` in arithmetic with this proxy."""
        raise NotImplementedError

    def get_included(self) -> Any:
        """Return the mask of the entries that a reduction includes."""
        raise NotImplementedError

    def make_error(self, operation: str) -> TracingError:
        return TracingError(f"{operation} cannot be traced on {self.remedy}")

    def map_data(self, f: Any) -> Self:
        return type(self)(f(self.data), self.tag)

    def apply_elementwise(self, f: Any, args: Any) -> Any:
        return type(self)(f(*map(self.get_operand, args)), self.tag)

    def reduce(self, name: str, ddof: int = 0) -> Any:
        included = np.broadcast_to(self.get_included(), self.data.shape)
        data = self.data.astype(int) if self.dtype == bool else self.data
        if name in ("max", "min"):
            filler = getattr(np, "min" if name == "max" else "max")(np.where(included, data, 0))
            return getattr(np, name)(np.where(included, data, filler))
        total = np.sum(np.where(included, data, 0))
        count = np.sum(included).astype(np.result_type(total.dtype, 1.0))
        if name in ("sum", "mean"):
            return total if name == "sum" else total / count
        variance = np.sum(np.where(included, data - total / count, 0) ** 2) / (count - ddof)
        return variance if name == "var" else np.sqrt(variance)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", (None,))[0]
        if method != "__call__" or kwargs:
            raise self.make_error(f"{ufunc.__name__}.{method}")
        if out is not None and not isinstance(out, Proxy):
            return ufunc(*map(asarray, args), out=out)
        return _apply_ufunc(ufunc, args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__.replace("amax", "max").replace("amin", "min")
        if name in _REDUCTIONS and args == (args[0],) and kwargs.keys() <= {"ddof"}:
            return self.reduce(name, **kwargs)
        if name == "clip":
            return self.apply_elementwise(np.clip, args)
        if name in (*_REDUCTIONS, "prod", "cumsum", "cumprod", "round", "transpose", "squeeze"):
            raise self.make_error(f"np.{name}")
        convert = lambda x: x.to_tracer() if isinstance(x, Proxy) else x
        args = [list(map(convert, x)) if type(x) in (list, tuple) else convert(x) for x in args]
        return function(*args, **{key: convert(value) for key, value in kwargs.items()})

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.to_tracer(), dtype)

    def __bool__(self) -> bool:
        raise self.make_error("a truth test")

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS:
            return lambda **options: self.reduce(name, **options)
        if name.startswith("_") or name in ("tocsr", "toarray"):
            raise AttributeError(name)
        raise self.make_error(f".{name}")


class MaskedSelection(Proxy):
    """``x[mask]`` for an unknown mask. The data is all of ``x``, the tag the mask."""

    remedy = "x[mask], whose shape depends on the values. Write np.where(mask, x, 0)."

    def get_operand(self, x: Any) -> Any:
        if type(x) is MaskedSelection:
            if _is_same_mask(x.tag, self.tag):
                return x.data
        elif not np.ndim(x):
            return x
        raise self.make_error("arithmetic with another array")

    def get_included(self) -> Any:
        return self.tag.reshape(self.tag.shape + (1,) * (self.data.ndim - self.tag.ndim))

    def apply_elementwise(self, f: Any, args: Any) -> Any:
        with np.errstate(all="ignore"):  # the unselected entries may be outside the domain of f
            return super().apply_elementwise(f, args)

    def __len__(self) -> int:
        raise self.make_error("len")


def _is_same_mask(a: Any, b: Any) -> bool:
    if type(a) is not Tracer or type(b) is not Tracer:
        return type(a) is type(b) and np.array_equal(a, b)
    if a.owner is not b.owner:
        return False
    return a.state is b.state if a.owner.is_abstract else _is_same_mask(a.value, b.value)


class Labelled(Proxy):
    """A pandas Series or DataFrame of traced values. The tag is a pandas object with its labels."""

    remedy = "a pandas object. Convert it with .to_numpy() first."
    shape = property(lambda self: self.data.shape)
    ndim = property(lambda self: self.data.ndim)
    size = property(lambda self: self.data.size)
    values = property(lambda self: self.data)

    def to_tracer(self) -> Any:
        return self.data

    to_numpy = to_tracer

    def get_operand(self, x: Any) -> Any:
        tag = x.tag if type(x) is Labelled else x
        if hasattr(type(tag), "iloc"):
            # A Series is aligned with the columns of a DataFrame.
            if not all(a.equals(b) for a, b in zip(tag.axes[::-1], self.tag.axes[::-1])):  # noqa: B905
                raise self.make_error("arithmetic that aligns different labels")
            return asarray(x)
        return x

    def get_included(self) -> Any:
        return ~np.isnan(self.data)

    def reduce(self, name: str, ddof: int = 0) -> Any:
        if self.ndim > 1 and name != "mean":
            raise self.make_error(f"{name} by column")
        return super().reduce(name, ddof)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Any:
        return iter(self.data if self.ndim == 1 else self.tag)

    def __getitem__(self, key: Any) -> Any:
        """Let pandas select from the positions of the entries, and gather the same entries."""
        if isinstance(key, Labelled):
            return self.data[self.get_operand(key)]
        positions = np.arange(self.size).reshape(self.shape)
        selected = type(self.tag)(positions, *self.tag.axes)[key]
        return restore_labels(self.data.ravel()[np.asarray(selected)], selected)

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS and self.ndim == 1:
            return lambda ddof=1: self.reduce(name, ddof)
        if name in _REDUCTIONS:
            raise self.make_error(f"{name} by column")
        if name in ("abs", "copy"):
            return lambda: self.map_data(getattr(np, name))
        is_column = not name.startswith("_") and name in getattr(self.tag, "columns", ())
        return self[name] if is_column else super().__getattr__(name)


def restore_labels(data: Any, original: Any) -> Any:
    """Give ``data`` the labels of ``original``, if that is a pandas object."""
    tag = original.tag if type(original) is Labelled else original
    return Labelled(data, tag) if hasattr(type(tag), "iloc") else data


@overload("proxy")
def _apply_ufunc(ufunc: Any, args: Any) -> Any:
    """Apply a ufunc of which some argument is a proxy or a pandas object."""
    args = [restore_labels(asarray(x), x) if hasattr(type(x), "iloc") else x for x in args]
    proxies = [x for x in args if isinstance(x, Proxy)]
    if ufunc.signature is None:
        widest = max(proxies, key=lambda x: len(get_shape(x.data)))
        return widest.apply_elementwise(ufunc, args)
    a, b = args  # a matrix product, which keeps the labels of the axis that it does not contract
    if len(proxies) == 2 and not a.tag.axes[-1].equals(b.tag.axes[0]):
        raise a.make_error("a product that aligns different labels")
    out = ufunc(asarray(a), asarray(b))
    if type(a) is Labelled and a.ndim == 2 and out.ndim == 1:
        return Labelled(out, a.tag.iloc[:, 0])
    if type(b) is Labelled and b.ndim == 2 and out.ndim == 1:
        return Labelled(out, b.tag.iloc[0])
    if out.ndim == 2:
        raise proxies[0].make_error("a product of matrices")
    return out
