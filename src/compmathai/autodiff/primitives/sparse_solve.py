"""A sparse direct solve, differentiable in the right-hand side and in the stored entries."""

from typing import Any

import numpy as np

from compmathai.autodiff.core import Args
from compmathai.autodiff.primitives.products import sparse_matmul
from compmathai.autodiff.rules import GeneralPrimitive, merge_lists, partition_list
from compmathai.autodiff.tracer import OVERLOADS, Tracer, asarray, snapshot


def _solve_by_lu(b: Any, values: Any, rows: Any, columns: Any, size: int) -> Any:
    import scipy.sparse.linalg

    matrix = scipy.sparse.csc_array((values, (rows, columns)), (size, size))
    try:
        return scipy.sparse.linalg.splu(matrix).solve(b)
    except RuntimeError as error:
        raise np.linalg.LinAlgError(f"A is singular: {error}") from None


def _format_solve(b: Any, values: Any, rows: Any, columns: Any, size: int) -> str:
    matrix = f"scipy.sparse.csc_array(({values}, ({rows}, {columns})), {size, size})"
    factors = f"scipy.sparse.linalg.splu({matrix})"
    return (
        f"{factors if values.reads else b.hoist(factors)}.solve({b})"  # factorize a constant once
    )


def _compute_values_jvp(
    t: Any, x: Any, b: Any, values: Any, rows: Any, columns: Any, size: int
) -> Any:
    import scipy.sparse

    entries = np.ones(len(rows), x.dtype), (rows, np.arange(len(rows)))
    add_by_row = scipy.sparse.csr_array(entries, (size, len(rows)))
    product = sparse_matmul(add_by_row, t[:, None] * x[columns])
    return -_sparse_solve_p(product, values, rows, columns, size=size)


def _solve_transposed(
    g: Any, x: Any, b: Any, values: Any, rows: Any, columns: Any, size: int
) -> Any:
    return _sparse_solve_p(g, values, columns, rows, size=size)


def _compute_values_vjp(
    g: Any, x: Any, b: Any, values: Any, rows: Any, columns: Any, size: int
) -> Any:
    adjoint = _solve_transposed(g, x, b, values, rows, columns, size)
    return -np.sum(adjoint[rows] * x[columns], axis=1)


def _batch_solve(args: Args, is_batched: Args, size: int) -> Any:
    """Solve for all right-hand sides with one factorization, or loop over the matrices."""
    if is_batched[1]:
        step = lambda _, row: (
            None,
            _sparse_solve_p(*merge_lists(is_batched, row, args), size=size),
        )
        return OVERLOADS["scan"](step, None, partition_list(is_batched, args)[0])[1]
    b = np.moveaxis(args[0], 0, -1)
    x = _sparse_solve_p(b.reshape(size, -1), *args[1:], size=size)
    return np.moveaxis(x.reshape(b.shape), -1, 0)


_sparse_solve_p: GeneralPrimitive = GeneralPrimitive(
    "sparse_solve",
    _solve_by_lu,
    [lambda t, x, b, *matrix, size: _sparse_solve_p(t, *matrix, size=size), _compute_values_jvp],
    [_solve_transposed, _compute_values_vjp],
    source=_format_solve,
    batch=_batch_solve,
)


def sparse_solve(A: Any, b: Any) -> Any:
    """Solve :math:`Ax = b` by sparse LU, differentiably in ``b`` and in the stored entries.

    Parameters
    ----------
    A : sparse matrix of shape (n, n), or ``(values, (rows, columns))``
        A SciPy matrix cannot hold traced values, so pass those in the second form, which is that
        of ``scipy.sparse.coo_array``. The ``values`` with equal indices are summed.
    b : array of shape (n,) or (n, k)

    Examples
    --------
    >>> from compmathai import grad
    >>> indices = [0, 1, 1], [0, 0, 1]
    >>> grad(lambda values: sparse_solve((values, indices), [2, 4])[1])(np.array([1.0, 1.0, 2.0]))
    array([ 1. , -1. , -0.5])
    """
    b = asarray(b)
    if b.ndim not in (1, 2):
        raise ValueError(f"b must be a vector or a matrix, got shape {b.shape}")
    size = len(b)
    if hasattr(A, "tocoo"):
        if A.shape != (size, size):
            raise ValueError(f"A must have shape {size, size} to match b, got {A.shape}")
        A = A.tocoo()
        A = A.data, A.coords
    if not (isinstance(A, tuple) and len(A) == 2):
        raise TypeError(
            f"A must be a SciPy sparse matrix or (values, (rows, columns)), got {type(A).__name__}"
        )
    values, rows, columns = (snapshot(asarray(x)) for x in (A[0], *A[1]))
    if Tracer in (type(rows), type(columns)) or {rows.dtype.kind, columns.dtype.kind} - {"i", "u"}:
        raise TypeError("rows and columns must be constant arrays of integers")
    if not values.shape == rows.shape == columns.shape == (values.size,):
        shapes = values.shape, rows.shape, columns.shape
        raise ValueError(f"values, rows and columns must be vectors of one length, got {shapes}")
    dtype = np.result_type(values.dtype, b.dtype, 1.0)
    right_sides, values = (
        b.reshape(size, -1).astype(dtype, copy=False),
        values.astype(dtype, copy=False),
    )
    return _sparse_solve_p(right_sides, values, rows, columns, size=size).reshape(b.shape)
