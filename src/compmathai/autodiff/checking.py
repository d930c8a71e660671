"""Check derivatives against finite differences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.tracer import asarray
from compmathai.autodiff.transforms import Function, jvp, vjp


def check_grad(
    f: Function,
    x: Any,
    *args: Any,
    order: int = 1,
    rtol: float = 1e-6,
    rng: Any = 0,
    modes: tuple[str, ...] = ("forward", "reverse"),
) -> float:
    r"""Compare the derivatives of ``f(x, *args)`` with finite differences, in double precision.

    For random :math:`u` and :math:`v`, forward mode's :math:`u^\top (Jv)` and reverse mode's
    :math:`(J^\top u)^\top v` must both match a central difference of :math:`u^\top f` along
    :math:`v`. Each leaf of ``x`` is tried alone, so that a small one cannot hide behind a large.

    Parameters
    ----------
    f, x, *args
        The function, which may return an array or a tree, and a point where it is smooth.
    order : int
        Check the derivatives of the derivatives too, in every order of modes, up to this order.
    rtol : float
        The relative error allowed.
    rng : int or numpy.random.Generator
        The source of the directions.
    modes : tuple of str
        Leave one out to check a primitive that has only the other's rule.

    Returns
    -------
    float
        The largest relative error. If that is above ``rtol``, a ValueError is raised instead.

    Examples
    --------
    >>> check_grad(np.tanh, np.array([0.5, 2.0]), order=2) < 1e-8
    True
    """
    if order < 1 or not modes or not set(modes) <= {"forward", "reverse"}:
        raise ValueError("order must be at least 1, and modes 'forward', 'reverse' or both")
    rng = np.random.default_rng(rng)
    leaves, structure = tree.flatten(x)
    leaves = [asarray(leaf, np.result_type(asarray(leaf).dtype, np.float64)) for leaf in leaves]
    worst = 0.0
    for i, (path, leaf) in enumerate(zip(structure.paths(), leaves, strict=True)):

        def call_flat(z: Any, i: int = i) -> Any:
            point = [
                leaf.copy() for leaf in (*leaves[:i], z, *leaves[i + 1 :])
            ]  # f may write to it
            return tree.ravel(f(structure.unflatten(point), *args))[0]

        for route, error in _compute_errors(call_flat, leaf, order, modes, rng):
            if not error <= rtol:
                raise ValueError(
                    f"the {route} derivative in x{path} differs from finite differences by "
                    f"{error:.2g}, relatively. A rule is wrong, or f is not smooth at x."
                )
            worst = max(worst, error)
    return worst


def _draw_like(x: Any, rng: np.random.Generator) -> Any:
    real = rng.normal(size=x.shape)
    return real + 1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else real


def _compute_errors(
    f: Function, x: Any, order: int, modes: tuple[str, ...], rng: Any, floor: float = 1e-300
) -> Iterator[tuple[str, float]]:
    y = f(x)
    u, v = _draw_like(y, rng), _draw_like(x, rng) * np.where(x == 0, 1, abs(x))
    compute_slope = {
        "forward": lambda x: np.vdot(u, jvp(f, x, v)[1]).real,
        "reverse": lambda x: np.vdot(vjp(f, x)[1](u), v).real,
    }
    # No one step suits every function: truncation error grows with it, and rounding error shrinks.
    steps = 10.0 ** -np.arange(3, 9)
    with np.errstate(all="ignore"):
        estimates = np.array(
            [np.vdot(u, f(x + h * v) - f(x - h * v)).real / (2 * h) for h in steps]
        )
    floor += 1e-5 * (abs(u) @ abs(y))  # a slope below this is lost in the rounding of f
    for mode in modes:
        slope = compute_slope[mode](x)
        errors = abs(estimates - slope) / np.maximum(abs(estimates), max(abs(slope), floor))
        yield mode, float(np.fmin.reduce(errors))
        if order > 1:
            derivative = lambda x, mode=mode: np.reshape(compute_slope[mode](x), 1)
            for route, error in _compute_errors(derivative, x, order - 1, modes, rng, floor):
                yield f"{route}-over-{mode}", error
