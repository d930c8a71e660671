"""The default solvers of ``implicit``, on plain flat vectors.

``Program.source`` includes these functions, so they use only NumPy. Each one verifies its result,
or raises ``LinAlgError``.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]

MAX_NEWTON_STEPS = 200
MAX_FIXED_POINT_STEPS = 1000
MAX_BASIS_SIZE = 2**23  # entries in the Krylov basis, at which GMRES restarts


def compute_max_norm(x: Any) -> Any:
    return np.max(np.abs(x), initial=0)


def solve_by_gmres(matvec: Function, b: Any) -> Any:
    """Solve ``matvec(x) = b`` by restarted GMRES, until rounding error limits the residual."""
    scale, eps = compute_max_norm(b), np.finfo(b.dtype).eps
    if not 0 < scale < np.inf:
        return b * 0
    b = b / scale
    x, residual, b_norm = np.zeros_like(b), b, np.linalg.norm(b)
    step_count = min(b.size, max(30, MAX_BASIS_SIZE // b.size))
    error, previous_error = 1.0, np.inf
    while 100 * eps < error < 0.9 * previous_error:
        x += minimize_residual(matvec, residual, step_count, 10 * eps * b_norm)
        residual = b - matvec(x.copy())
        error, previous_error = np.linalg.norm(residual) / b_norm, error
    if not error <= np.sqrt(eps):
        raise np.linalg.LinAlgError(
            f"GMRES stagnated at a relative residual of {error:.2g}. The matrix is singular, or "
            "needs a preconditioned solver."
        )
    return x * scale


def minimize_residual(matvec: Function, b: Any, step_count: int, tolerance: Any) -> Any:
    """Return the ``x`` in a Krylov space that minimizes ``b - matvec(x)``: one GMRES cycle."""
    basis = np.empty((step_count + 1, b.size), b.dtype)
    hessenberg = np.zeros((step_count + 1, step_count), b.dtype)
    null_vector = np.ones(step_count + 1, b.dtype)  # null_vector @ hessenberg = 0
    b_norm = np.linalg.norm(b)
    basis[0] = b / b_norm
    for k in range(1, step_count + 1):
        w, column = matvec(basis[k - 1].copy()), hessenberg[:, k - 1]
        for _ in range(2):  # the second pass removes the rounding errors of the first
            overlaps = (basis[:k] @ w.conj()).conj()
            w, column[:k] = w - overlaps @ basis[:k], column[:k] + overlaps
        column[k] = np.linalg.norm(w)
        if not abs(column[k]) > np.finfo(b.dtype).eps * compute_max_norm(column):
            break
        basis[k], null_vector[k] = w / column[k], -(null_vector[:k] @ column[:k]) / column[k]
        if b_norm <= tolerance * np.linalg.norm(null_vector[: k + 1]):
            break
    q, r = np.linalg.qr(hessenberg[: k + 1, :k])
    return np.linalg.solve(r, b_norm * q[0].conj()) @ basis[:k]


def verify_root(f: Function, x: Any, x0: Any) -> Any:
    """Return ``x``, if ``f(x)`` is less than the change in ``f`` from a small perturbation."""
    if x.shape != x0.shape:
        raise ValueError(f"solver must return {x0.size} numbers, got {x.size}")
    step = (1e-3 * abs(x) + 1e-6 * abs(x0)) * np.cos(np.arange(x.size) ** 2.0)
    residual = f(x.copy())
    with np.errstate(all="ignore"):
        changes = [f(x + sign * step.astype(x.dtype)) - residual for sign in (1, -1)]
    if not compute_max_norm(residual) <= np.fmax(*map(compute_max_norm, changes)):
        raise np.linalg.LinAlgError(
            f"solver did not converge: the residual is {compute_max_norm(residual):.3g}"
        )
    return x


def run_root_solver(f: Function, x0: Any, solver: Any, shape: Any, is_fixed_point: bool) -> Any:
    """Call a user's ``solver`` with arrays of ``shape``, and verify its result."""

    def call_shaped(x: Any) -> Any:
        x = np.array(x, x0.dtype)
        value = f(x.flatten()).reshape(x.shape)
        return (value + x if is_fixed_point else value)[()]

    solution = solver(call_shaped, x0.reshape(shape).copy()[()])
    return verify_root(f, np.array(solution, x0.dtype).ravel(), x0)


def run_linear_solver(matvec: Function, b: Any, solver: Any, shape: Any) -> Any:
    """Call a user's ``solver`` with arrays of ``shape``, and verify its result."""
    if solver is None:
        return solve_by_gmres(matvec, b)
    scale = compute_max_norm(b)  # so that an absolute tolerance also suits a small cotangent
    if not 0 < scale < np.inf:
        return b * 0
    b = b / scale
    call_shaped = lambda v: matvec(np.array(v, b.dtype).ravel()).reshape(np.shape(v))
    x = np.array(solver(call_shaped, b.reshape(shape).copy()), b.dtype).ravel()
    return scale * verify_root(lambda x: matvec(x) - b, x, np.zeros_like(b))


def solve_by_newton(
    f: Function, derivative: Function, x0: Any, is_dense: bool, linear_solver: Any
) -> Any:
    """Find a root of ``f`` by Newton's method with backtracking.

    ``derivative(x)`` is the Jacobian if ``is_dense``; otherwise ``derivative(x, v)`` is its product
    with ``v``. Progress is measured by the Newton step and not by the residual, so the units of
    the equations do not matter.
    """
    x, eps, noise_count = x0.copy(), np.finfo(x0.dtype).eps, 0
    residual = f(x.copy())
    if not np.isfinite(residual).all():
        raise np.linalg.LinAlgError("the function returns infinity or NaN at x0")

    def evaluate_trial(solve: Function, point: Any) -> Any:
        with np.errstate(all="ignore"):
            value = f(point)
            return value, -solve(value) if np.isfinite(value).all() else np.inf

    for _ in range(MAX_NEWTON_STEPS):
        if not residual.any():
            return x
        if is_dense:
            solve = functools.partial(np.linalg.solve, derivative(x.copy()))
        else:
            matvec = functools.partial(derivative, x.copy())
            solve = functools.partial(run_linear_solver, matvec, solver=linear_solver, shape=-1)
        try:
            step = -solve(residual)
        except np.linalg.LinAlgError as error:
            message = f"Newton's method cannot invert the Jacobian ({error}). Try another x0."
            raise np.linalg.LinAlgError(message) from None
        size, damping = compute_max_norm(step), 1.0
        if not step.any() or not np.isfinite(size):  # the Jacobian is not finite
            break
        if np.all(abs(step) <= 4 * eps * abs(x) + eps**1.5 * abs(x0)):
            return x + step
        trial, correction = evaluate_trial(solve, x + step)
        # The residual is rounding error if a short step fails, yet f is linear along a longer one.
        if (
            not compute_max_norm(correction) <= 0.75 * size
            and size <= eps**0.4 * max(compute_max_norm(x), 1)
            and any(
                compute_max_norm(evaluate_trial(solve, x + k * step)[1] / k + step) <= 0.1 * size
                for k in (1e2, 1e4)
            )
        ):
            noise_count += 1
            if noise_count == 8 or np.all(abs(step) <= np.sqrt(eps) * abs(x)):
                return x + step
        else:
            while not compute_max_norm(correction) <= (1 - damping / 4) * size and damping > eps:
                damping /= 2
                trial, correction = evaluate_trial(solve, x + damping * step)
            if damping <= eps:
                break
        x, residual = x + damping * step, trial
    raise np.linalg.LinAlgError(
        f"Newton's method did not converge: the residual is {compute_max_norm(residual):.3g}. "
        "Check that a solution exists, and try another x0 or solver."
    )


def solve_by_iteration(f: Function, derivative: Function, x0: Any, **options: Any) -> Any:
    """Iterate ``x + f(x)``, which finds a stable fixed point, and refine it by Newton's method.

    If the iteration does not contract, Newton's method starts from ``x0``.
    """
    x, tolerance, largest_size = x0, np.sqrt(np.finfo(x0.dtype).eps), 0.0
    with np.errstate(all="ignore"):
        for _ in range(MAX_FIXED_POINT_STEPS):
            step = f(x.copy())
            x, size = x + step, compute_max_norm(step)
            largest_size = max(largest_size, size)
            if not tolerance * min(compute_max_norm(x), largest_size) < size < np.inf:
                break
    return solve_by_newton(f, derivative, x if size < largest_size / 2 else x0, **options)
