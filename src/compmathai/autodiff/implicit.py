"""Implicit differentiation: roots, fixed points and linear solves, whichever solver finds them."""

import functools
from numbers import Number
from typing import Any

import numpy as np

from compmathai.autodiff import solvers
from compmathai.autodiff.batching import call_batched
from compmathai.autodiff.core import Args, Rule
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.jacobians import compute_jacobian_matrix
from compmathai.autodiff.primitives.products import sparse_matmul
from compmathai.autodiff.primitives.sparse_solve import sparse_solve
from compmathai.autodiff.reverse import instantiate_zeros
from compmathai.autodiff.rules import strengthen
from compmathai.autodiff.solver_calls import (
    attach_derivative,
    call_solver,
    make_private_copy,
    make_traceable,
)
from compmathai.autodiff.tracer import asarray, get_dtype, get_shape, is_weak, snapshot
from compmathai.autodiff.transforms import copy_value, flatten_point

_MAX_DENSE_SIZE = 1000  # unknowns; a larger system is solved without forming its matrix


def _solve_flat(matvec: Rule, b: Any, solver: Rule | None, shape: Any = -1) -> Any:
    """Solve ``matvec(x) = b`` differentiably, for a flat vector ``b`` with the dtype of ``x``."""
    if solver is None and b.size <= _MAX_DENSE_SIZE:
        (columns,) = call_batched(lambda v: [matvec(v)], [np.eye(b.size, dtype=b.dtype)], [True])
        return np.linalg.solve(columns.T, b)
    x = call_solver(solvers.run_linear_solver, [(matvec, [b])], b, solver=solver, shape=shape)
    solve = functools.partial(_solve_flat, solver=solver, shape=shape)
    return attach_derivative(x, lambda x: matvec(x) - b, solve)


def linear_solve(A: Any, b: Any, *, solver: Rule | None = None, symmetric: bool = False) -> Any:
    r"""Solve :math:`Ax = b`, differentiably in ``b``, in ``A`` and in whatever ``A`` closes over.

    A derivative costs one more solve, with :math:`A` or :math:`A^\top`. The solver's iterations
    are neither stored nor differentiated. A solve that fails raises ``LinAlgError``.

    Parameters
    ----------
    A : dense or sparse matrix, LinearOperator or callable
        A linear function ``A(v)`` receives and returns arrays with the shape of ``b``.
    b : array
    solver : callable, optional
        ``solver(matvec, b)`` returns the solution. It gets plain arrays, so it can be SciPy's. The
        default is LU factorization, or GMRES for a function of more than 1,000 unknowns.
    symmetric : bool
        Whether ``A`` is its own transpose. Only a function that cannot be traced needs this.

    Examples
    --------
    >>> from compmathai import grad
    >>> smooth = lambda c: linear_solve(lambda v: v + c * (v - np.roll(v, 1)), [1.0, 0.0])
    >>> print(grad(lambda c: smooth(c)[0])(0.5).round(12))
    -0.25
    """
    b, transpose = snapshot(asarray(b)), None
    is_sparse = hasattr(A, "tocsr")
    if is_sparse or not callable(A):
        A = A if is_sparse else snapshot(asarray(A))
        if solver is None:
            return sparse_solve(A, b) if is_sparse else np.linalg.solve(A, b)
        if A.shape != b.shape[:1] * 2:
            raise ValueError(f"A must be square with a row for each row of b, got shape {A.shape}")
    multiply = A if callable(A) else functools.partial(sparse_matmul if is_sparse else np.matmul, A)

    def apply_flat(function: Rule, v: Any) -> Any:
        image = snapshot(asarray(function(copy_value(v.reshape(b.shape)))))
        if image.shape != b.shape:
            raise ValueError(f"A(v) must have the shape of b, {b.shape}, got {image.shape}")
        return image.reshape(-1).astype(np.result_type(image.dtype, v.dtype), copy=False)

    matvec = functools.partial(apply_flat, multiply)
    if symmetric or hasattr(A, "rmatvec"):
        transpose = matvec if symmetric else functools.partial(apply_flat, A.T)
    flat = b.reshape(-1).astype(np.result_type(b.dtype, 1.0), copy=False)
    traceable = make_traceable(matvec, flat, transpose)
    if (dtype := traceable(flat).dtype) != flat.dtype:
        traceable = make_traceable(matvec, flat := flat.astype(dtype), transpose)
    if solver is None and flat.size <= _MAX_DENSE_SIZE and traceable is matvec:
        columns = [*map(matvec, np.eye(flat.size, dtype=dtype))]  # A need not accept tracers
        return np.linalg.solve(np.stack(columns, 1), flat).reshape(b.shape)
    return copy_value(_solve_flat(traceable, flat, solver, b.shape).reshape(b.shape))


class _FlatProblem:
    """A function between trees, as a ``residual`` between flat real vectors.

    Real and imaginary parts are separate unknowns, so the function need not be holomorphic.
    """

    def __init__(self, f: Rule, x0: Any, args: Args, is_fixed_point: bool) -> None:
        is_vector = type(x0) in (list, tuple) and all(isinstance(x, Number) for x in x0)
        leaves, self._unflatten, self._structure = flatten_point(asarray(x0) if is_vector else x0)
        self._f, self._args, self._is_fixed_point = f, args, is_fixed_point
        self._shapes = [*map(get_shape, leaves)]
        self._dtypes = [
            np.result_type(*(get_dtype(z).type(0).item() if is_weak(z) else z.dtype for z in pair))
            for pair in zip(leaves, self._evaluate(leaves), strict=True)
        ]
        self._real_dtype = np.finfo(np.result_type(*self._dtypes)).dtype
        self.x0 = self._ravel(leaves)
        is_scalar = self.x0.size == 1 and self._shapes == [()]
        self.solver_shape = () if is_scalar else self.x0.shape

    def _evaluate(self, leaves: Args) -> list[Any]:
        point = self._unflatten([x if is_weak(x) else make_private_copy(x) for x in leaves])
        result = self._f(point, *self._args)
        is_array = self._structure.kind == "leaf"
        results = [result] if is_array else self._structure.match(result, "the function's result")
        values = [y if is_weak(y) else snapshot(asarray(y)) for y in results]
        if (shapes := [*map(get_shape, values)]) != self._shapes:
            raise ValueError(
                f"the function must return one number for each unknown: x0 has the shapes "
                f"{self._shapes}, but the result has {shapes}"
            )
        return values

    def _ravel(self, leaves: Args) -> Any:
        parts = []
        for leaf, dtype in zip(leaves, self._dtypes, strict=True):
            flat = np.reshape(strengthen(leaf, dtype), -1)
            parts += [flat.real, flat.imag] if dtype.kind == "c" else [flat]
        vector = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return snapshot(vector.astype(self._real_dtype, copy=False))

    def _unravel(self, vector: Any) -> list[Any]:
        leaves, start = [], 0
        for shape, dtype in zip(self._shapes, self._dtypes, strict=True):
            size = int(np.prod(shape))
            flat = vector if size == vector.size else vector[start : start + size]
            if dtype.kind == "c":
                flat = flat + 1j * vector[start + size : start + 2 * size]
            start += size * (2 if dtype.kind == "c" else 1)
            leaves.append(copy_value(flat.reshape(shape).astype(dtype, copy=False)))
        return leaves

    def compute_residual(self, vector: Any) -> Any:
        value = self._ravel(self._evaluate(self._unravel(vector)))
        return value - vector if self._is_fixed_point else value

    def solve(self, solver: Rule | None, linear_solver: Rule | None) -> Any:
        x0, f = self.x0, self.compute_residual
        if solver is not None:
            options = {"shape": self.solver_shape, "is_fixed_point": self._is_fixed_point}
            x = call_solver(solvers.run_root_solver, [(f, [x0])], x0, solver=solver, **options)
        else:
            is_dense = linear_solver is None and x0.size <= _MAX_DENSE_SIZE
            jvp = lambda x, v: instantiate_zeros(compute_jvp(lambda z: [f(z)], [x], [v])[1], [x])[0]
            jacobian = functools.partial(compute_jacobian_matrix, f)
            x = call_solver(
                solvers.solve_by_iteration if self._is_fixed_point else solvers.solve_by_newton,
                [(f, [x0]), (jacobian, [x0]) if is_dense else (jvp, [x0, x0])],
                x0,
                is_dense=is_dense,
                linear_solver=linear_solver,
            )
        x = attach_derivative(x, f, functools.partial(_solve_flat, solver=linear_solver))
        return self._unflatten(self._unravel(x))


def find_root(
    f: Rule, x0: Any, *args: Any, solver: Rule | None = None, linear_solver: Rule | None = None
) -> Any:
    r"""Solve :math:`f(x, p) = 0`, differentiably in ``args`` and in whatever ``f`` closes over.

    By the implicit function theorem :math:`dx = -(\partial_x f)^{-1}\,\partial_p f\,dp`. So a
    derivative costs one linear solve, however many iterations found the root. A result that is not
    a root raises ``LinAlgError``.

    Parameters
    ----------
    f : callable
        ``f(x, *args)`` returns a value with the structure and shapes of ``x``.
    x0 : number, array or tree
        The initial guess, whose structure the result has. A list of numbers is one array.
    solver : callable, optional
        ``solver(f, x0)`` returns the root, as ``scipy.optimize.fsolve`` does. It gets plain flat
        real vectors, or numbers if ``x0`` is one. The default is Newton's method with backtracking.
    linear_solver : callable, optional
        The ``solver`` of :func:`linear_solve`, for the systems with the Jacobian.

    Examples
    --------
    >>> from compmathai import grad
    >>> compute_root = lambda p: find_root(lambda x, p: x**3 - p, 1.0, p)
    >>> print(compute_root(8.0).round(12), (1 / grad(compute_root)(8.0)).round(12))
    2.0 12.0
    """
    return _FlatProblem(f, x0, args, is_fixed_point=False).solve(solver, linear_solver)


def fixed_point(
    g: Rule, x0: Any, *args: Any, solver: Rule | None = None, linear_solver: Rule | None = None
) -> Any:
    """Solve :math:`x = g(x, p)`, differentiably in ``args`` and in whatever ``g`` closes over.

    The parameters are those of :func:`find_root`, but ``solver(g, x0)`` returns the fixed point,
    as ``scipy.optimize.fixed_point`` does. The default iterates ``g``, so it finds the stable fixed
    point that attracts ``x0``, and refines that by Newton's method. If the iteration does not
    converge, Newton's method starts from ``x0``.

    Examples
    --------
    >>> from compmathai import grad
    >>> magnetization = lambda beta: fixed_point(lambda m: np.tanh(beta * m), 0.1)
    >>> print(magnetization(2.0).round(4), grad(magnetization)(2.0).round(4))
    0.9575 0.0955
    """
    return _FlatProblem(g, x0, args, is_fixed_point=True).solve(solver, linear_solver)
