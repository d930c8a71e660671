"""The tracer: operator overloads and NumPy dispatch.

Operators, methods and NumPy functions all look up one table, ``OVERLOADS``. A conversion to a plain
value raises, because the derivative would be lost.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.errors import TracingError, get_library, make_conversion_error

#: The traceable implementation of each NumPy function. A key is a function, the name of a SciPy
#: ufunc, a pair of a ufunc and a method name, or the name of a Python special method.
OVERLOADS: dict[Any, Callable[..., Any]] = {}
#: The functions whose result may share memory with an argument, as it does in NumPy.
VIEW_FUNCTIONS: set[Any] = set()
#: The functions, besides ufuncs, in which a Python number adopts the precision of other operands.
WEAK_FUNCTIONS: set[Any] = set()
#: The owner of a tracer that depends on no input, such as ``np.zeros_like(x)``. See ``mutation``.
CONSTANT = SimpleNamespace(level=-1, batch_ndim=0, is_abstract=False, check_open=lambda: None)

PYTHON_NUMBERS = frozenset({float, int, bool, complex})
NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG")
NUMBERS = PYTHON_NUMBERS | NUMPY_NUMBERS
_PYTHON_DTYPES: dict[type, np.dtype] = {kind: np.dtype(kind) for kind in PYTHON_NUMBERS}
_OBJECT = np.dtype(object)


def overload(*functions: Any, view: bool = False, weak: bool = False) -> Callable[[Any], Any]:
    """Register the decorated function as the traceable implementation of NumPy ``functions``."""

    def register(implementation: Any) -> Any:
        OVERLOADS.update(dict.fromkeys(functions, implementation))
        VIEW_FUNCTIONS.update(functions if view else ())
        WEAK_FUNCTIONS.update(functions if weak else ())
        return implementation

    return register


class ArraySpec(NamedTuple):
    """The shape and dtype of an array, without its data."""

    shape: tuple[int, ...]
    dtype: np.dtype


def get_shape(x: Any) -> tuple[int, ...]:
    return getattr(x, "shape", ())


def get_dtype(x: Any) -> np.dtype:
    return _PYTHON_DTYPES[type(x)] if type(x) in _PYTHON_DTYPES else getattr(x, "dtype", _OBJECT)


def get_spec(x: Any) -> ArraySpec:
    return tuple.__new__(ArraySpec, (getattr(x, "shape", ()), get_dtype(x)))


def get_concrete(x: Any) -> Any:
    """Return the plain value inside a tracer. It includes the batch axes of enclosing ``vmap``."""
    x = snapshot(x)
    while type(x) is Tracer:
        x = x.value
    return x


def is_weak(x: Any) -> bool:
    """Return whether ``x`` is a Python number, which adopts the precision of other operands."""
    while type(x) is Tracer:
        x = x.value
    return type(x) in PYTHON_NUMBERS


def is_abstract(x: Any) -> bool:
    """Return whether ``x`` is being compiled, so that its present value is only an example."""
    while type(x) is Tracer:
        if x.owner.is_abstract:
            return True
        x = x.value
    return False


def snapshot(x: Any) -> Any:
    """Return the current value of a tracer, which later writes to ``x`` do not change."""
    if type(x) is not Tracer:
        return x
    if x.alias is not None:
        x.alias.prepare_read(x)
    return x.value if x.owner is CONSTANT else Tracer(x.owner, x.value, x.state, x.norm)


def asarray(x: Any, dtype: Any = None) -> Any:
    """Convert like ``np.asarray``, but accept traced values, and lists of them.

    Call this at the top of a function that should take lists, arrays and data frames, and also
    be differentiated or traced.

    >>> from compmathai import grad
    >>> grad(lambda x: asarray([x, x * x]).sum())(3.0)
    np.float64(7.0)
    """
    kind = type(x)
    if kind is np.ndarray and x.dtype.kind == "O":  # np.array([a, b]) of tracers, or a mixed frame
        items = x.ravel().tolist()
        is_traced = any(type(item) is Tracer for item in items)
        x = np.stack(items).reshape(x.shape) if is_traced else x.astype(float) if x.ndim else x
        kind = type(x)
    if kind is Tracer or kind in NUMPY_NUMBERS:
        pass
    elif kind is np.ndarray:
        if x.dtype.kind not in "fiubc":
            raise TypeError(f"expected numbers, got values of dtype {x.dtype}")
    elif isinstance(x, np.matrix | np.ma.MaskedArray):
        raise TypeError(
            f"a {kind.__name__} redefines arithmetic, which cannot be traced. Use "
            + (
                "np.asarray(matrix) with @."
                if isinstance(x, np.matrix)
                else "masked.data, and drop masked.mask by np.where."
            )
        )
    elif hasattr(x, "tocsr"):
        raise TypeError("for a SciPy sparse matrix write compmathai.autodiff.sparse_matmul(A, x)")
    elif hasattr(kind, "to_tracer"):
        x = x.to_tracer()
    elif isinstance(x, list | tuple) and _contains_tracer(x):
        x = np.stack([asarray(item) for item in x])
    else:
        x = asarray(np.asarray(x, dtype))
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def _contains_tracer(items: Any) -> bool:
    return any(
        type(x) is Tracer or (type(x) in (list, tuple) and _contains_tracer(x)) for x in items
    )


def _needs_proxy(x: Any) -> bool:
    """Return whether ``x`` has labels or a selection that arithmetic must keep: see ``proxies``."""
    return hasattr(type(x), "iloc") or hasattr(type(x), "to_tracer")


def call_overload(key: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the traceable implementation of the NumPy function or ufunc method ``key``."""
    function, method = key if type(key) is tuple else (key, None)
    name = function.__name__ + (f".{method}" if method else "")
    is_ufunc = isinstance(key, np.ufunc)
    implementation = OVERLOADS.get(key) or (OVERLOADS.get(name) if is_ufunc else None)
    if implementation is None:
        if all(type(x) is not Tracer or x.owner is CONSTANT for x in (*args, *kwargs.values())):
            plain = [np.asarray(x) if type(x) is Tracer else x for x in args]
            if any(x is not y for x, y in zip(plain, args, strict=True)):
                return getattr(function, method or "__call__")(*plain, **kwargs)
        raise TracingError(
            f"{name} has no derivative rule. Rewrite it with the functions in "
            "compmathai.autodiff.supported(), or define one with autodiff.primitive."
        )
    if kwargs and ("out" in kwargs or (is_ufunc and kwargs.keys() != {"axis"})):
        return OVERLOADS["out="](key, args, kwargs)
    if is_ufunc and not kwargs:
        if not _PLAIN_OPERANDS.issuperset(map(type, args)) and any(map(_needs_proxy, args)):
            return OVERLOADS["proxy"](function, args)
        if is_weak(args[0]) and all(map(is_weak, args)):  # a ufunc returns a NumPy number
            args = [x.astype(x.dtype) if type(x) is Tracer else x for x in args]
    elif key not in WEAK_FUNCTIONS:  # NumPy converts the arguments to arrays
        args = [x.astype(x.dtype) if type(x) is Tracer and is_weak(x) else x for x in args]
    try:
        result = implementation(*args, **kwargs)
    except TypeError:
        signature = inspect.signature(implementation)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            usage = f"{name}({', '.join(signature.parameters)})"
            raise TracingError(f"on traced values write {usage}: {error}") from None
        raise
    if type(result) is Tracer and (result.alias is not None or any(result is x for x in args)):
        return result if key in VIEW_FUNCTIONS else OVERLOADS["__copy__"](result)
    return result


def _make_operators(name: str, ufunc: Any) -> tuple[Callable[..., Any], ...]:
    """Return the methods behind ``x + y``, ``y + x`` and ``x += y``."""
    key = f"__{name}__"

    def apply(self: Any, other: Any) -> Any:
        if type(other) not in _PLAIN_OPERANDS and _needs_proxy(other):
            return OVERLOADS["proxy"](ufunc, (self, other))
        return OVERLOADS[key](self, other)

    def apply_reflected(self: Any, other: Any) -> Any:
        if type(other) not in _PLAIN_OPERANDS and _needs_proxy(other):
            return OVERLOADS["proxy"](ufunc, (other, self))
        return OVERLOADS[key](other, self)

    def apply_in_place(self: Any, other: Any) -> Any:
        if not self.shape:  # a NumPy number is immutable
            return apply(self, other)
        return OVERLOADS["in place"](ufunc, self, other)

    return apply, apply_reflected, apply_in_place


def _make_conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    def convert_constant(self: Any, *args: Any) -> Any:
        if self.owner is CONSTANT:
            return convert(snapshot(self), *args)
        target = "integer" if self.dtype.kind in "iu" else "number"
        raise make_conversion_error(target, sys._getframe(1))

    return convert_constant


def _make_method(key: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: OVERLOADS[key](self, *args, **kwargs)


class Tracer:
    """A substitute for an array, which reports each operation to the trace that is its ``owner``.

    ``value`` is the array, or a tracer of an enclosing trace, and ``state`` is what the owner
    attaches to it, such as a tangent. ``isinstance`` answers as it would for the array; test for a
    tracer with ``isinstance(x, Tracer)``.
    """

    __slots__ = ("alias", "norm", "owner", "state", "value")
    __array_priority__ = __pandas_priority__ = 10_000

    def __init__(self, owner: Any, value: Any, state: Any = None, norm: Any = None) -> None:
        self.owner, self.value, self.state = owner, value, state
        self.norm = norm  # None, unless this is a multiple of a norm: see ``primitives.norms``
        self.alias: Any = None  # None, unless this is a view or was written to: see ``mutation``

    shape = property(lambda self: getattr(self.value, "shape", ())[self.owner.batch_ndim :])
    dtype = property(lambda self: get_dtype(self.value))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    flat = property(lambda self: OVERLOADS["flat"](self))
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.matrix_transpose(self))
    real = property(
        lambda self: np.real(self), lambda self, values: np.copyto(np.real(self), values)
    )
    imag = property(
        lambda self: np.imag(self), lambda self, values: np.copyto(np.imag(self), values)
    )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self.shape:
            return np.ndarray
        return type(get_concrete(self)) if is_weak(self) else self.dtype.type

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "outer":
            x, y = map(asarray, args)
            args, method = (np.reshape(x, x.shape + (1,) * y.ndim), y), "__call__"
        return call_overload(ufunc if method == "__call__" else (ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_overload(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.owner is CONSTANT:
            array = np.array(snapshot(self), dtype, copy=copy)
            return array if copy else np.broadcast_to(array, array.shape)  # read-only
        caller = sys._getframe(1)
        is_scalar = not self.shape and self.dtype.kind in "fc"
        if is_scalar and dtype in (None, object) and get_library(caller) in (None, "numpy"):
            array = np.empty((), object)  # so np.array([a, b]) is an array of tracers
            array[()] = snapshot(self)
            return array
        raise make_conversion_error("integer" if self.dtype.kind in "iu" else "array", caller)

    def __getattr__(self, name: str) -> Any:
        # np.sin of an object array calls the method sin of each entry.
        if name in _METHODS or isinstance(vars(np).get(name), np.ufunc):
            return functools.partial(getattr(np, name), self)
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a traced number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        x = snapshot(self)
        return x.owner.to_bool(x) if type(x) is Tracer else bool(x)

    def __repr__(self) -> str:
        return f"Traced({get_concrete(self)!r})"

    def __format__(self, spec: str) -> str:
        return format(get_concrete(self), spec)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __reduce__(self) -> Any:
        raise TracingError("a traced value cannot be pickled: return it, with has_aux=True.")

    def copy(self, order: Any = "C") -> Any:
        return np.copy(self, order)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return OVERLOADS[np.astype](self, dtype, copy=copy)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return OVERLOADS[np.reshape](self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        return OVERLOADS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).__copy__()

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis)

    def partition(self, kth: Any, axis: int = -1) -> None:
        self[...] = np.partition(self, kth, axis)

    def compress(self, condition: Any, axis: Any = None) -> Any:
        return np.compress(condition, self, axis)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    conjugate = conj
    __getitem__, __setitem__ = _make_method("__getitem__"), _make_method("__setitem__")
    __neg__, __abs__, __invert__ = map(_make_method, ("__neg__", "__abs__", "__invert__"))
    __pos__ = __copy__ = _make_method("__copy__")
    __add__, __radd__, __iadd__ = _make_operators("add", np.add)
    __sub__, __rsub__, __isub__ = _make_operators("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _make_operators("mul", np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _make_operators("truediv", np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _make_operators("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _make_operators("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _make_operators("pow", np.power)
    __matmul__, __rmatmul__, __imatmul__ = _make_operators("matmul", np.matmul)
    __and__, __rand__, __iand__ = _make_operators("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _make_operators("or", np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _make_operators("xor", np.bitwise_xor)
    __lt__, __le__ = _make_operators("lt", np.less)[0], _make_operators("le", np.less_equal)[0]
    __gt__ = _make_operators("gt", np.greater)[0]
    __ge__ = _make_operators("ge", np.greater_equal)[0]
    __eq__, __ne__ = _make_operators("eq", np.equal)[0], _make_operators("ne", np.not_equal)[0]
    __float__, __int__, __complex__ = map(_make_conversion, (float, int, complex))
    __index__, __round__ = _make_conversion(lambda x: x.__index__()), _make_conversion(round)
    item, tolist = _make_conversion(np.ndarray.item), _make_conversion(np.ndarray.tolist)


_PLAIN_OPERANDS = NUMBERS | {np.ndarray, Tracer}
_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "cumprod", "cumsum", "diagonal", "dot", "max"),
    *("mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum"),
    *("swapaxes", "take", "trace", "var", "argpartition", "choose", "put", "searchsorted"),
}
