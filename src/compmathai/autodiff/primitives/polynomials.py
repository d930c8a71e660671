"""Polynomials, as vectors of coefficients with the highest degree first."""

from typing import Any

import numpy as np

from compmathai.autodiff.primitives.elementwise import to_inexact
from compmathai.autodiff.rules import register_subject
from compmathai.autodiff.tracer import asarray, overload


@overload(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = asarray(x)
    y = np.zeros(x.shape, x.dtype)
    for coefficient in asarray(p):
        y = y * x + coefficient
    return y


@overload(np.polyder, view=True)
def _polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError(f"m must be non-negative, got {m}")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


def _pad_to_same_degree(*polynomials: Any) -> list[Any]:
    vectors = [np.atleast_1d(asarray(p)) for p in polynomials]
    return [np.pad(p, (max(map(len, vectors)) - len(p), 0)) for p in vectors]


overload(np.polyadd)(lambda a1, a2: np.add(*_pad_to_same_degree(a1, a2)))
overload(np.polysub)(lambda a1, a2: np.subtract(*_pad_to_same_degree(a1, a2)))
overload(np.polyint)(lambda p: np.append(p / np.arange(len(p), 0, -1), 0.0))


@overload(np.vander)
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError(f"x must be a vector, got shape {x.shape}")
    x, N = asarray(x, np.promote_types(x.dtype, int)), len(x) if N is None else N
    if not N:
        return x[:, None][:, :0]
    columns = [np.ones(len(x), x.dtype)]
    for _ in range(N - 1):
        columns.append(columns[-1] * x)
    return np.stack(columns if increasing else columns[::-1], 1)


@overload(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Any:
    x, y = to_inexact(x), to_inexact(y)
    if deg < 0 or y.ndim not in (1, 2) or y.shape[:1] != x.shape:
        raise ValueError(
            "deg must be non-negative, and y must have a row for each entry of the vector x, "
            f"got deg={deg} and shapes {x.shape} and {y.shape}"
        )
    design, column = np.vander(x, int(deg) + 1), (slice(None), *[None] * (y.ndim - 1))
    if w is not None:
        design, y = design * to_inexact(w)[:, None], y * to_inexact(w)[column]
    scales = np.linalg.norm(design, axis=0)  # unit columns improve the condition number
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    return np.linalg.lstsq(design / scales, y, rcond)[0] / scales[column]


register_subject("polynomials")
