"""The kinds of primitive, chosen so that each derivative is written once.

An elementwise operation has a diagonal Jacobian, which is its own transpose, so one rule serves
both modes. A linear operation is its own derivative, and needs only a transpose. Any other gives a
JVP rule, which can be transposed automatically.

For complex values a rule's transpose does not conjugate, so a holomorphic function has the same
rule as the real one. ``transforms.vjp`` conjugates on entry and on exit.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from compmathai.autodiff.core import NONLINEAR, Args, Params, Primitive, Rule
from compmathai.autodiff.tracer import OVERLOADS, Tracer, get_dtype, get_shape, is_weak

BOOL = np.dtype(bool)
_ZERO_BYTES = bytes(32)


def add_terms(terms: Iterable[Any]) -> Any:
    """Return the sum of ``terms``, without a leading zero. An empty sum is None."""
    terms = list(terms)
    return functools.reduce(operator.add, terms) if terms else None


def cast(x: Any, dtype: np.dtype) -> Any:
    """Convert ``x`` to ``dtype``, keeping the real part for a real one. A weak float stays weak."""
    actual = get_dtype(x)
    if actual == dtype:
        return x
    if actual.kind == "c" and dtype.kind != "c":
        return cast(x.real, dtype)
    return x if is_weak(x) and actual.kind == dtype.kind else strengthen(x, dtype)


def strengthen(x: Any, dtype: np.dtype) -> Any:
    """Return ``x`` as a NumPy value of ``dtype``, even if it is a Python number."""
    if type(x) is Tracer:
        return x.astype(dtype, copy=False)
    return x.astype(dtype, copy=False) if hasattr(x, "astype") else dtype.type(x)


def expand(x: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """Convert ``x`` to ``dtype`` and broadcast it to ``shape``."""
    if get_dtype(x) != dtype:
        x = strengthen(cast(x, dtype), dtype)
    return x if get_shape(x) == shape else np.broadcast_to(x, shape)


def make_zeros(like: Any) -> np.ndarray:
    """Return read-only zeros with the shape and dtype of ``like``, which take no memory."""
    shape = get_shape(like)
    return np.ndarray(shape, get_dtype(like), _ZERO_BYTES, 0, (0,) * len(shape))


def unbroadcast(g: Any, shape: tuple[int, ...]) -> Any:
    """Sum ``g`` down to ``shape``: the transpose of broadcasting."""
    if (extra := g.ndim - len(shape)) > 0:
        g = g.sum(tuple(range(extra)))
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1 and g.shape[axis] != 1)
    return g.sum(axes, keepdims=True) if axes else g


def align_batch_axes(args: Args, is_batched: Args, core_ndims: Args | None = None) -> list[Any]:
    """Insert axes after the batch axis, so that it comes first when ``args`` are broadcast.

    The last ``core_ndims[i]`` axes of ``args[i]`` take no part in broadcasting.
    """
    cores = core_ndims or [0] * len(args)
    ndims = [len(get_shape(x)) - b - c for x, b, c in zip(args, is_batched, cores, strict=True)]
    return [
        x[(slice(None),) + (None,) * (max(ndims) - ndim)] if batched and ndim < max(ndims) else x
        for x, batched, ndim in zip(args, is_batched, ndims, strict=True)
    ]


def broadcast_batch(args: Args, is_batched: Args) -> list[Any]:
    """Give every argument the batch axis."""
    size = next(len(x) for x, batched in zip(args, is_batched, strict=True) if batched)
    return [
        x if batched else np.broadcast_to(x, (size, *get_shape(x)))
        for x, batched in zip(args, is_batched, strict=True)
    ]


def batch_by_broadcasting(primitive: Any, *core_ndims: int) -> Any:
    """Give a batching rule to a primitive that broadcasts over all but its last axes."""
    primitive.batch = lambda args, is_batched, **params: primitive(
        *align_batch_axes(args, is_batched, core_ndims), **params
    )
    return primitive


def batch_by_shifting_axis(primitive: Any) -> Any:
    """Give a batching rule to a primitive with a non-negative ``axis``, or a tuple of them."""

    def batch(args: Args, is_batched: Args, axis: Any, **params: Any) -> Any:
        axis = tuple(a + 1 for a in axis) if isinstance(axis, tuple) else axis + 1
        return primitive(*broadcast_batch(args, is_batched), axis=axis, **params)

    primitive.batch = batch
    return primitive


class ElementwisePrimitive(Primitive):
    """``partials[i](g, out, *args)`` multiplies ``g`` by the partial derivative in argument ``i``.

    A rule of None means zero, and a primitive with no rules is piecewise constant. ``nan_risk`` is
    a risk level, or a function of the constant arguments that returns one. For a choice between
    arguments, ``selections[i](*args)`` is true where argument ``i`` is selected.
    """

    is_elementwise = propagates_mask = True
    selections: tuple[Any, ...] = ()

    def __init__(
        self, name: str, impl: Rule, *partials: Any, nan_risk: Any = NONLINEAR, **options: Any
    ) -> None:
        super().__init__(name, impl, **options)
        self.partials, self.nan_risk, self.is_differentiable = partials, nan_risk, bool(partials)
        batch_by_broadcasting(self)

    def jvp(self, tangents: Args, out: Any, args: Args, params: Params) -> Any:
        total = None
        for index, tangent in enumerate(tangents):
            if tangent is not None and (rule := self.partials[index]):
                term = rule(tangent, out, *args, **params)
                total = term if total is None else total + term
        return None if total is None else expand(total, get_shape(out), get_dtype(out))

    def vjp(self, index: int, g: Any, out: Any, args: Args, params: Params) -> Any:
        if not (rule := self.partials[index]):
            return None
        term, arg = rule(g, out, *args, **params), args[index]
        return term if type(out) is float else self.unbroadcast(term, out, arg)

    @staticmethod
    def unbroadcast(term: Any, out: Any, arg: Any) -> Any:
        """Sum ``term``, which broadcasts to the shape of ``out``, down to the shape of ``arg``."""
        shape = get_shape(out)
        if get_shape(arg) == shape:
            return term
        return unbroadcast(expand(term, shape, get_dtype(out)), get_shape(arg))

    def get_nan_risk(self, constants: Args) -> int:
        return self.nan_risk(*constants) if callable(self.nan_risk) else self.nan_risk

    def propagate_mask(self, index: int, mask: Any, out: Any, args: Args, params: Params) -> Any:
        if not self.selections or self.selections[index] is None:
            return mask
        selected = self.selections[index](*args)
        return selected if mask is True else mask & selected


class LinearPrimitive(Primitive):
    """Linear in each argument separately, as a product is.

    ``transpose(index, g, args, **params)`` applies the transposed map of one argument to ``g``.
    """

    is_differentiable = True

    def __init__(self, name: str, impl: Rule, transpose: Rule, **options: Any) -> None:
        super().__init__(name, impl, **options)
        self.transpose = transpose

    def jvp(self, tangents: Args, out: Any, args: Args, params: Params) -> Any:
        return add_terms(
            self(*args[:index], tangent, *args[index + 1 :], **params)
            for index, tangent in enumerate(tangents)
            if tangent is not None
        )

    def vjp(self, index: int, g: Any, out: Any, args: Args, params: Params) -> Any:
        return self.transpose(index, g, args, **params)


class DataMovementPrimitive(LinearPrimitive):
    """A primitive that only moves, copies and adds entries, so that masks can follow it.

    It is jointly linear in its floating-point arguments, and any others are indices. Its transpose
    may read only the shape and dtype of a floating-point argument.
    """

    propagates_mask = True

    def __init__(
        self, name: str, impl: Rule, transpose: Rule, *, is_view: bool = False, **options: Any
    ) -> None:
        super().__init__(name, impl, transpose, **({"cost": lambda *_: 0} | options))
        self.is_view = is_view
        self.data_count: int | None = None  # the arguments after this many are indices

    def jvp(self, tangents: Args, out: Any, args: Args, params: Params) -> Any:
        count = self.data_count or len(args)
        pairs = zip(tangents[:count], args, strict=False)
        if self.is_update and tangents[0] is None:  # there is no private tangent to overwrite
            params = params | {"in_place": False}
        return self(*[make_zeros(x) if t is None else t for t, x in pairs], *args[count:], **params)

    def propagate_mask(self, index: int, mask: Any, out: Any, args: Args, params: Params) -> Any:
        return self.transpose(index, expand(mask, get_shape(out), BOOL), args, **params)


class GeneralPrimitive(Primitive):
    """``jvps[i](t, out, *args)`` and ``vjps[i](g, out, *args)`` are the rules for argument ``i``.

    If ``vjps`` is None, they are derived by transposing the JVP rules.
    """

    is_differentiable = True

    def __init__(
        self, name: str, impl: Rule, jvps: Args, vjps: Args | None = None, **options: Any
    ) -> None:
        super().__init__(name, impl, **options)
        self.rules = {"jvp": jvps, "vjp": vjps}

    def _apply_rule(self, mode: str, index: int, like: Any, *values: Any, **params: Any) -> Any:
        rules = self.rules[mode] or ()
        if index >= len(rules) or rules[index] is None:
            raise TypeError(f"{self.name} has no {mode} rule for argument {index}")
        result = rules[index](*values, **params)
        if result is None or get_shape(result) != get_shape(like):
            raise ValueError(
                f"the {mode} rule of {self.name} must return an array of shape "
                f"{get_shape(like)}, not {getattr(result, 'shape', result)}"
            )
        return result

    def _apply_jvp(self, index: int, tangent: Any, out: Any, args: Args, params: Params) -> Any:
        tangent = strengthen(tangent, get_dtype(args[index]))
        return self._apply_rule("jvp", index, out, tangent, out, *args, **params)

    def jvp(self, tangents: Args, out: Any, args: Args, params: Params) -> Any:
        active = [(index, t) for index, t in enumerate(tangents) if t is not None]
        total = add_terms(self._apply_jvp(index, t, out, args, params) for index, t in active)
        return cast(total, get_dtype(out))

    def vjp(self, index: int, g: Any, out: Any, args: Args, params: Params) -> Any:
        if self.rules["vjp"] is not None:
            return self._apply_rule("vjp", index, args[index], g, out, *args, **params)
        linear_map = lambda t: [self._apply_jvp(index, t, out, args, params)]
        return OVERLOADS["transpose_linear"](linear_map, [args[index]], [g])[0]


class MultiOutputPrimitive(Primitive):
    """A primitive that returns a sequence of arrays, such as a matrix factorization.

    ``jvp(tangents, outs, *args, **params)`` returns the tangent of each result, with None for zero
    in both lists. Reverse mode transposes it.
    """

    is_differentiable = multiple_results = True

    def __init__(self, name: str, impl: Rule, jvp: Any = None, **options: Any) -> None:
        super().__init__(name, impl, **options)
        self._jvp = jvp

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        """Return the results and their tangents."""
        outs = self(*args, **params)
        return outs, self._jvp(tangents, outs, *args, **params)

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        """Return the results, and the map from their cotangents to the active arguments'."""
        outs = self(*args, **params)

        def apply_jvp(*active_tangents: Any) -> Args:
            return self._jvp(merge_lists(is_active, active_tangents), outs, *args, **params)

        active, _ = partition_list(is_active, args)
        return outs, lambda gs: OVERLOADS["transpose_linear"](apply_jvp, active, gs)


def partition_list(flags: Args, items: Args) -> tuple[list[Any], list[Any]]:
    """Return the flagged items, and the others."""
    pairs = list(zip(flags, items, strict=True))
    return [x for flag, x in pairs if flag], [x for flag, x in pairs if not flag]


def merge_lists(flags: Args, flagged: Iterable[Any], defaults: Args | None = None) -> list[Any]:
    """Return ``defaults``, or Nones, with the next of ``flagged`` at each flagged position."""
    remaining = iter(flagged)
    pairs = zip(flags, [None] * len(flags) if defaults is None else defaults, strict=True)
    return [next(remaining) if flag else default for flag, default in pairs]


#: The heading under which :func:`supported` lists each overload.
SUBJECTS: dict[Any, str] = {}


def register_subject(subject: str) -> None:
    """List under ``subject`` every overload that has no heading yet."""
    SUBJECTS.update({key: subject for key in OVERLOADS if key not in SUBJECTS})


def supported() -> dict[str, list[str]]:
    """Return the names of the functions that accept traced values, by subject.

    >>> "numpy.linalg.solve" in supported()["linear algebra"]
    True
    """
    subjects: dict[str, set[str]] = {"indexing": {"indexing", "assignment"}}
    for key, subject in SUBJECTS.items():
        function, *method = key if type(key) is tuple else (key,)
        if not isinstance(function, str):
            name = f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"
        elif subject == "special functions":
            name = f"scipy.special.{function.lstrip('_')}"
        else:  # a Python operator, or a hook between modules
            continue
        subjects.setdefault(subject, set()).add(".".join([name, *method]))
    return {subject: sorted(names) for subject, names in subjects.items()}
