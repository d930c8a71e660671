"""Elementwise functions that are defined by cases."""

from typing import Any

import numpy as np

from compmathai.autodiff.core import SAFE
from compmathai.autodiff.mutation import make_writable
from compmathai.autodiff.primitives.elementwise import define_ufunc, promote_to_float, where_p
from compmathai.autodiff.rules import ElementwisePrimitive, register_subject, strengthen
from compmathai.autodiff.ties import NO_TIE, detach, get_tie_side, get_velocity, may_be_true
from compmathai.autodiff.tracer import asarray, is_weak, overload, snapshot

overload(np.fmax)(
    lambda a, b: where_p(np.isnan(b), a, where_p(np.isnan(a), b, np.maximum(a, b)))[()]
)
overload(np.fmin)(
    lambda a, b: where_p(np.isnan(b), a, where_p(np.isnan(a), b, np.minimum(a, b)))[()]
)
define_ufunc(np.heaviside, None, lambda g, y, x, h: g * (x == 0), nan_risk=SAFE)


def _resolve_copysign_tie(magnitude: Any, b: Any) -> Any:
    if not may_be_true(detach(b) == 0):
        return NO_TIE
    return 0 if get_velocity(snapshot(b)) is None else get_tie_side(b, 0)


def _differentiate_copysign(g: Any, y: Any, magnitude: Any, b: Any, side: Any) -> Any:
    """At zero, as in ``copysign(log1p(abs(x)), x)``, take the sign of ``b`` beside the tie."""
    is_tie = (magnitude == 0) & (b == 0) & (side != 0)
    return np.where(np.where(is_tie, side < 0, np.signbit(b)), -g, g)


_copysign_p = ElementwisePrimitive(
    "copysign", np.copysign, _differentiate_copysign, None, nan_risk=SAFE
)
_copysign_p.resolve_ties = _resolve_copysign_tie


@overload(np.copysign)
def _copysign(a: Any, b: Any) -> Any:
    a, b = promote_to_float(a, b)
    return _copysign_p(abs(a), b)


@overload(np.nan_to_num, view=True)
def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def replace(part: Any) -> Any:
        limits = np.finfo(part.dtype)
        for is_replaced, value in (
            (np.isnan(part), nan),
            (part == np.inf, limits.max if posinf is None else posinf),
            (part == -np.inf, limits.min if neginf is None else neginf),
        ):
            part = where_p(is_replaced, asarray(value, part.dtype), part)
        return part

    result = x
    if x.dtype.kind in "fc":
        result = replace(x) if x.dtype.kind == "f" else replace(x.real) + 1j * replace(x.imag)
    if copy or not x.ndim:
        return make_writable(result)
    x[...] = result
    return x


@overload(np.select, weak=True)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            "condlist and choicelist must have the same positive length, "
            f"got {len(condlist)} and {len(choicelist)}"
        )
    choices = [x if is_weak(x) else asarray(x) for x in (*choicelist, default)]
    result = strengthen(choices[-1], np.result_type(*choices))
    for condition, choice in reversed([*zip(condlist, choices, strict=False)]):
        result = np.where(asarray(condition), choice, result)
    return result


@overload(np.choose)
def _choose(a: Any, choices: Any) -> Any:
    choices = [x if is_weak(x) else asarray(x) for x in choices]
    dtype = np.result_type(*choices)
    a, *choices = np.broadcast_arrays(asarray(a, np.intp), *[strengthen(x, dtype) for x in choices])
    indices = np.where(a < 0, len(choices), a)  # out of range, as a negative index is for NumPy
    return np.take_along_axis(np.stack(choices), indices[None], 0)[0]


@overload(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x, conditions = asarray(x), asarray(condlist, bool)
    if conditions.ndim <= x.ndim:
        conditions = conditions[None]
    masks = [np.broadcast_to(condition, x.shape).ravel() for condition in conditions]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(conditions, 0).ravel())
    if len(funclist) != len(masks):
        raise ValueError(
            f"funclist must have {len(masks)} or {len(masks) + 1} entries, got {len(funclist)}"
        )
    entries, result = make_writable(x.ravel()), make_writable(np.zeros(x.size, x.dtype))
    for mask, piece in zip(masks, funclist, strict=True):
        if may_be_true(mask):
            result[mask] = piece(entries[mask], *args, **kwargs) if callable(piece) else piece
    return result.reshape(x.shape)


register_subject("entry by entry")
