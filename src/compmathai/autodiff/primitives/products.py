"""Matrix and tensor products. All but the sparse product act on stacks of matrices."""

import functools
import math
from typing import Any

import numpy as np

from compmathai.autodiff.core import Args, Params
from compmathai.autodiff.primitives.elementwise import where_p
from compmathai.autodiff.rules import (
    LinearPrimitive,
    align_batch_axes,
    register_subject,
    unbroadcast,
)
from compmathai.autodiff.tracer import asarray, overload


def _transpose_matmul(index: int, g: Any, args: Args) -> Any:
    a, b = args
    if a.ndim == b.ndim == 1:
        return g * args[1 - index]
    if b.ndim == 1:
        return g @ a if index else g[:, None] * b
    if a.ndim == 1:
        return a[:, None] * g if index else b @ g
    return unbroadcast(a.mT @ g, b.shape) if index else unbroadcast(g @ b.mT, a.shape)


def _batch_matmul(args: Args, is_batched: Args) -> Any:
    a, b = args
    a_is_vector, b_is_vector = (
        x.ndim - flag == 1 for x, flag in zip(args, is_batched, strict=True)
    )
    if not is_batched[1] and b.ndim <= 2:
        return a @ b
    if not is_batched[0] and a.ndim <= 2 and b_is_vector:
        return b @ a.T
    a, b = (a[..., None, :] if a_is_vector else a), (b[..., None] if b_is_vector else b)
    out = np.matmul(*align_batch_axes([a, b], is_batched, (2, 2)))
    return out[..., 0 if a_is_vector else slice(None), 0 if b_is_vector else slice(None)]


def find_used_entries(index: int, mask: Any, args: Args) -> Any:
    """Return the rows of the first factor, or the columns of the second, that a product uses."""
    return _transpose_matmul(index, mask.astype(float), [np.ones(x.shape) for x in args]) > 0


class ProductPrimitive(LinearPrimitive):
    """A sum of products, in which entries that no used result depends on may hold NaN."""

    def propagate_mask(self, index: int, mask: Any, out: Any, args: Args, params: Params) -> Any:
        ones = [np.ones(x.shape) for x in args]
        return self.transpose(index, mask.astype(float), ones, **params) > 0

    def zero_unused_operands(self, mask: Any, out: Any, args: Args) -> tuple[Any, Args]:
        used = [self.propagate_mask(k, mask, out, args, {}) for k in range(len(args))]
        return out, [where_p(is_used, x, 0) for is_used, x in zip(used, args, strict=True)]


matmul_p = ProductPrimitive(
    "matmul",
    np.matmul,
    _transpose_matmul,
    batch=_batch_matmul,
    cost=lambda out, a, b: 2 * out.size * a.shape[-1],
)


@overload(np.matmul, np.linalg.matmul, "__matmul__")
def _matmul(a: Any, b: Any) -> Any:
    if hasattr(b, "tocsr"):
        return sparse_matmul(b.T, a.T).T
    a, b = asarray(a), asarray(b)
    if a.ndim > 2 and 1 <= b.ndim <= 2:  # one large product is quicker than a stack of small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return matmul_p(rows, b).reshape(a.shape[:-1] + b.shape[1:])
    if a.ndim == 1 and b.ndim > 2:
        return matmul_p(a[None], b)[..., 0, :]
    return matmul_p(a, b)


@overload(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = asarray(a), asarray(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    n = np.size(left)
    a, b = np.moveaxis(a, left, range(-n, 0)), np.moveaxis(b, right, range(n))
    rows, inner, columns = a.shape[: a.ndim - n], b.shape[:n], b.shape[n:]
    if a.shape[a.ndim - n :] != inner:
        raise ValueError(f"cannot contract axes of sizes {a.shape[a.ndim - n :]} and {inner}")
    m, k, p = map(math.prod, (rows, inner, columns))
    return (a.reshape(m, k) @ b.reshape(k, p)).reshape(rows + columns)


@overload(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@overload(np.inner)
def _inner(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@overload(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    x1, x2 = (np.moveaxis(asarray(x), axis, -1) for x in (x1, x2))
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"the vectors have different lengths: {x1.shape[-1]} and {x2.shape[-1]}")
    products = x1.conj() * x2
    return np.sum(products, -1, products.dtype)


if hasattr(np, "matvec"):  # from NumPy 2.2
    overload(np.matvec)(lambda x1, x2: _matmul(x1, asarray(x2)[..., None])[..., 0])
    overload(np.vecmat)(lambda x1, x2: _matmul(asarray(x1).conj()[..., None, :], x2)[..., 0, :])


@overload(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    """Multiply from the end that has the smaller outer dimension."""
    arrays = [*map(asarray, arrays)]
    if math.prod(arrays[-1].shape[1:]) < math.prod(arrays[0].shape[:-1]):
        return functools.reduce(lambda right, left: _dot(left, right), reversed(arrays))
    return functools.reduce(_dot, arrays)


@overload(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    ndim = max(a.ndim, b.ndim)
    size_pairs = list(zip(*[(1,) * (ndim - x.ndim) + x.shape for x in (a, b)], strict=True))
    a = a.reshape([size for m, _ in size_pairs for size in (m, 1)])
    b = b.reshape([size for _, n in size_pairs for size in (1, n)])
    return (a * b).reshape([m * n for m, n in size_pairs])


@overload(np.cross)
def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(asarray(a), axisa, -1), np.moveaxis(asarray(b), axisb, -1)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(f"a and b must hold 3-vectors, got lengths {a.shape[-1]}, {b.shape[-1]}")
    product = np.roll(a * np.roll(b, -1, -1) - np.roll(a, -1, -1) * b, -1, -1)
    return np.moveaxis(product.copy(), -1, axisc)


@overload(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


overload(np.linalg.trace)(lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))
overload(np.linalg.cross)(lambda x1, x2, *, axis=-1: _cross(x1, x2, axis=axis))
overload(np.outer, np.linalg.outer)(
    lambda a, b: np.ravel(asarray(a))[:, None] * np.ravel(asarray(b))
)
overload(np.vdot)(lambda a, b: np.ravel(asarray(a)).conj() @ np.ravel(asarray(b)))


def _multiply_sparse(x: Any, data: Any, indices: Any, indptr: Any, shape: Any, by: str) -> Any:
    import scipy.sparse

    return getattr(scipy.sparse, f"{by}_array")((data, indices, indptr), shape) @ x


def _transpose_sparse(index: int, g: Any, args: Args, shape: Any, by: str) -> Any:
    # The CSR arrays of a matrix are the CSC arrays of its transpose.
    return _sparse_p(g, *args[1:], shape=shape[::-1], by="csc" if by == "csr" else "csr")


def _format_sparse(x: Any, data: Any, indices: Any, indptr: Any, shape: Any, by: str) -> str:
    matrix = x.hoist(f"scipy.sparse.{by}_array(({data}, {indices}, {indptr}), {shape})")
    return f"{matrix}.dot({x})"


def _batch_sparse(args: Args, is_batched: Args, **params: Any) -> Any:
    x = np.moveaxis(args[0], 0, -1)
    out = _sparse_p(x.reshape(len(x), -1), *args[1:], **params)
    return np.moveaxis(out.reshape(len(out), *x.shape[1:]), -1, 0)


_sparse_p = LinearPrimitive(
    "sparse",
    _multiply_sparse,
    _transpose_sparse,
    source=_format_sparse,
    batch=_batch_sparse,
    cost=lambda out, x, data, *indices: 2 * data.size * math.prod(x.shape[1:]),
)


def sparse_matmul(A: Any, x: Any) -> Any:
    """Return :math:`Ax` for a constant SciPy sparse matrix, differentiably in :math:`x`.

    Parameters
    ----------
    A : sparse matrix or array, shape (m, n)
    x : array, shape (n,) or (n, k)

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> from compmathai import grad
    >>> A = csr_array([[1.0, 0.0], [2.0, 3.0]])
    >>> grad(lambda x: sparse_matmul(A, x).sum())(np.ones(2))
    array([3., 3.])
    """
    if not hasattr(A, "tocsr"):
        raise TypeError(f"A must be a SciPy sparse matrix, not a {type(A).__name__}: write A @ x")
    A, x = A.tocsr(), asarray(x)
    if x.ndim not in (1, 2) or A.shape[1:] != x.shape[:1]:
        raise ValueError(f"cannot multiply a sparse matrix of shape {A.shape} by shape {x.shape}")
    return _sparse_p(x, A.data, A.indices, A.indptr, shape=tuple(map(int, A.shape)), by="csr")


register_subject("linear algebra")
