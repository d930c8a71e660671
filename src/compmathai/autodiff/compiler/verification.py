"""Compare a program with the function that it was traced from, allowing for rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.core import Args

_ROUNDING = 256  # units in the last place
_PERTURBATION_COUNT = 4


def _flatten_numbers(result: Any) -> list[np.ndarray]:
    arrays = (np.asarray(leaf) for leaf in tree.leaves(result) if not callable(leaf))
    return [array for array in arrays if array.dtype.kind in "fiubc"]


def _compute_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the largest difference between entries. Two non-finite entries count as equal."""
    if a.shape != b.shape:
        return np.inf
    differences = abs(np.subtract(a, b, dtype=np.result_type(a, b, 1.0)))
    if (distance := float(differences.max(initial=0))) < np.inf:
        return distance
    differences = np.where(np.isfinite(a) | np.isfinite(b), differences, 0)
    return float(np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0))


def _get_scale(x: np.ndarray) -> float:
    return float(np.max(abs(x), initial=0, where=np.isfinite(x))) if x.dtype.kind in "fc" else 0.0


def results_agree(expected: Any, program: Callable[..., Any], args: Args) -> bool:
    """Return whether ``program(*args)`` equals ``expected``, up to rounding errors.

    Cancellation can magnify those without limit. So a difference is also accepted if rounding the
    arguments changes the program's result by a comparable amount.
    """
    expected, actual = _flatten_numbers(expected), _flatten_numbers(program(*args))
    if len(expected) != len(actual):
        return False
    inexact = [x for x in (*actual, *_flatten_numbers(args)) if x.dtype.kind in "fc"]
    rounding = _ROUNDING * max((float(np.finfo(x.dtype).eps) for x in inexact), default=0.0)
    errors = np.array([*map(_compute_distance, expected, actual)])
    tolerances = np.array([rounding * _get_scale(y) for y in actual])
    if (errors <= tolerances).all():
        return True
    rng = np.random.default_rng(0)

    def perturb(leaf: Any) -> Any:
        if getattr(leaf, "dtype", np.dtype(float if type(leaf) is float else int)).kind not in "fc":
            return leaf
        noise = rounding * (_get_scale(np.asarray(leaf)) or 1) * rng.normal(size=np.shape(leaf))
        return leaf + (noise.astype(leaf.dtype) if hasattr(leaf, "dtype") else float(noise))

    for _ in range(_PERTURBATION_COUNT):
        try:
            nearby = _flatten_numbers(program(*tree.map(perturb, args)))
        except ValueError:  # the perturbed arguments are outside the program's domain
            return bool((errors <= tolerances / rounding**0.5).all())
        tolerances += [*map(_compute_distance, nearby, actual)]
        if (errors <= tolerances).all():
            return True
    return False
