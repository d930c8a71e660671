"""The matrix exponential."""

import math
from typing import Any

import numpy as np

from compmathai.autodiff.primitives.elementwise import to_inexact
from compmathai.autodiff.primitives.linalg import define_matrix_function, require_square
from compmathai.autodiff.ties import detach

PADE_RADIUS = 4.25  # within this norm, the approximant of degree 13 is exact to rounding error


def compute_exponential(a: Any) -> Any:
    """Scale ``a`` by a power of two, evaluate a Pade approximant, and square it repeatedly."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    x = np.where(is_finite, a, 0).astype(np.result_type(a.dtype, float))
    # The norms of two powers bound the error more tightly than that of a, which avoids overscaling.
    magnitude = abs(x).max((-2, -1), keepdims=True, initial=1)
    column_sums, radii = np.ones((1, x.shape[-1])), []
    for power in range(1, 6):
        column_sums = column_sums @ (abs(x) / magnitude)
        radii.append(magnitude * column_sums.max(-1, keepdims=True, initial=0) ** (1 / power))
    counts = np.ceil(np.log2(np.maximum(np.maximum(*radii[3:]) / PADE_RADIUS, 1)))
    x, identity = x / 2**counts, np.eye(x.shape[-1])
    c = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
    x2 = x @ x
    x4 = x2 @ x2
    x6 = x4 @ x2
    even, odd = (
        x6 @ (c[k + 12] * x6 + c[k + 10] * x4 + c[k + 8] * x2)
        + (c[k + 6] * x6 + c[k + 4] * x4 + c[k + 2] * x2 + c[k] * identity)
        for k in (0, 1)
    )
    odd = x @ odd
    result = np.linalg.solve(even - odd, even + odd)
    for k in range(int(counts.max(initial=0))):
        is_scaled = counts[..., 0, 0] > k
        result[is_scaled] = result[is_scaled] @ result[is_scaled]
    return np.where(is_finite, result, np.nan).astype(a.dtype)


def _compute_frechet_derivative(a: Any, t: Any) -> Any:
    """Return the derivative along ``t``: a block of the exponential of ``[[a, t], [0, a]]``."""
    size, scale = a.shape[-1], np.max(abs(detach(t)), (-2, -1), keepdims=True)
    scale = scale + (scale == 0)
    top = np.concatenate([a, t / scale], -1)
    bottom = np.concatenate([np.zeros(a.shape, a.dtype), a], -1)
    return scale * _exponential_p(np.concatenate([top, bottom], -2))[..., :size, size:]


_exponential_p = define_matrix_function(
    "expm",
    compute_exponential,
    lambda t, y, a: _compute_frechet_derivative(a, t),
    lambda g, y, a: _compute_frechet_derivative(a.mT, g),
)


def expm(a: Any) -> Any:
    r"""Return the matrix exponential :math:`e^A = \sum_k A^k / k!`, differentiably.

    ``a`` is a real or complex square matrix, or a stack of them. No eigenvectors are computed, so
    every derivative is also right for repeated and defective eigenvalues.

    >>> expm([[0, 2], [0, 0]])
    array([[1., 2.],
           [0., 1.]])
    """
    return _exponential_p(require_square(to_inexact(a)))
