"""Whole Jacobians and Hessians, by ``vmap`` over the rows or columns of the identity matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.batching import BatchTrace
from compmathai.autodiff.core import Args
from compmathai.autodiff.degeneracy import has_spectral_node, replay_jvp
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.masking import apply_masked_jvp, has_nan
from compmathai.autodiff.reverse import compute_cotangents
from compmathai.autodiff.tape import Tape
from compmathai.autodiff.tracer import (
    ArraySpec,
    Tracer,
    get_concrete,
    get_shape,
    is_abstract,
    snapshot,
)
from compmathai.autodiff.transforms import (
    ArgNums,
    Function,
    copy_value,
    flatten_point,
    flatten_result,
    grad,
    name_derivative,
    select_arguments,
)
from compmathai.inputs import check_memory

_MAX_BATCH_ENTRIES = 2**23  # in all the intermediate values of one batch of rows or columns
_FIRST_BATCH_SIZE = 16
_MAX_SEPARATE_COLUMNS = 12  # so few columns are faster one by one, where zeros can be skipped


def _map_over_identity(apply: Function, size: int, dtype: np.dtype, out: ArraySpec) -> Any:
    """Stack ``apply(e)`` for the unit vectors ``e``, in batches that bound the memory."""
    blocks, start, batch_size = [], 0, _FIRST_BATCH_SIZE
    while start < size:
        units = np.eye(min(batch_size, size - start), size, start, dtype)
        with BatchTrace(len(units)) as trace:
            result = apply(Tracer(trace, units))
        blocks.append(trace.get_batch(np.zeros(*out) if result is None else result))
        start += len(units)
        batch_size = max(1, _MAX_BATCH_ENTRIES * len(units) // max(trace.entry_count, units.size))
    return np.concatenate(blocks)


def _replay_forward(tape: Tape, v: Any, result_index: int) -> Any:
    """Return the tangent of one node when the input moves along ``v``, from the taped values.

    A part of the input that does not move is skipped, so that its singularities do not matter.
    """
    tangents, input_views = {0: v}, {0}
    risks = tape.nan_risks.update().upstream
    for index, (primitive, args, params, out, parents) in enumerate(tape.nodes):
        given = [tangents.get(parent) for parent in parents]  # type: ignore[arg-type]
        if not [tangent for tangent in given if tangent is not None]:
            continue
        if primitive.multiple_results:
            tangents.update(enumerate(replay_jvp(tape.nodes, index, given), index + 1))
            continue
        tangent = apply_masked_jvp(primitive, given, out, args, params, risks[index])
        if primitive.is_view and parents[0] in input_views and type(tangent) is not Tracer:
            input_views.add(index)
            tangent = tangent if np.count_nonzero(tangent) else None
        tangents[index] = tangent
    return tangents.get(result_index)


def compute_jacobian_matrix(f: Callable[[Any], Any], x: Any) -> Any:
    """Return the Jacobian at ``x`` of a map between vectors, from one call of ``f``."""
    with Tape() as tape:
        y = snapshot(f(tape.add_input(snapshot(x))))
    row_count, column_count, dtype = y.size, x.size, np.result_type(x.dtype, y.dtype)
    check_memory("the Jacobian", (row_count, column_count), dtype)
    if not (row_count * column_count and tape.owns(y)):
        return np.zeros((row_count, column_count), x.dtype)
    compute_column = lambda v: _replay_forward(tape, v, y.state)
    primitives = {node.primitive for node in tape.nodes} - {None}
    compute_row = lambda u: compute_cotangents(tape, [(y.state, u)], 1)[0]
    use_rows = row_count <= column_count and dtype.kind != "c"
    has_loop = any(primitive.multiple_results for primitive in primitives)
    if use_rows or column_count > _MAX_SEPARATE_COLUMNS or has_loop:
        if use_rows:
            matrix = _map_over_identity(compute_row, row_count, y.dtype, ArraySpec(x.shape, dtype))
        else:
            spec = ArraySpec(y.shape, dtype)
            matrix = _map_over_identity(compute_column, column_count, x.dtype, spec).T
        may_lack_jvp = any(primitive.is_custom for primitive in primitives)
        if may_lack_jvp or is_abstract(matrix) or not has_nan(get_concrete(matrix)):
            return matrix
        if dtype.kind != "c" and has_spectral_node(tape.nodes):
            if use_rows:  # at repeated eigenvalues the taped eigenvectors do not suit every column
                return matrix
            return _map_over_identity(compute_row, row_count, y.dtype, ArraySpec(x.shape, dtype))
    units = (np.eye(1, column_count, index, x.dtype)[0] for index in range(column_count))
    columns = map(compute_column, units)
    return np.stack([np.zeros(row_count, y.dtype) if t is None else t for t in columns]).T


def _compute_hessian_matrix(gradient: Callable[[Any], Any], x: Any) -> Any:
    """Return the Jacobian of a ``gradient`` by forward mode, which is exact at cancelling kinks."""
    compute_column = lambda v: compute_jvp(lambda z: [gradient(z)], [x], [v])[1][0]
    check_memory("the Hessian", (x.size, x.size), x.dtype)
    return _map_over_identity(compute_column, x.size, x.dtype, ArraySpec(x.shape, x.dtype)).T


def _differentiate_in_blocks(f: Function, argnums: ArgNums, compute_matrix: Function) -> Function:
    """Return the function that computes the Jacobian of ``f``, and splits it leaf by leaf."""

    def compute_blocks(*args: Any, **kwargs: Any) -> Any:
        function, x = select_arguments(f, argnums, args, kwargs)
        inputs, unflatten, structure = flatten_point(x)
        vector, unravel = tree.ravel(inputs)
        results: list[Any] = []

        def call_flat(vector: Any) -> Any:
            results[:] = flatten_result(function(unflatten(unravel(vector))), False)[:2]
            return tree.ravel(results[0])[0]

        matrix, rows = compute_matrix(call_flat, vector), []
        for y, band in zip(results[0], _split(matrix, results[0], 0), strict=True):
            blocks = zip(inputs, _split(band, inputs, 1), strict=True)
            shaped = [copy_value(b.reshape(get_shape(y) + get_shape(leaf))) for leaf, b in blocks]
            rows.append(structure.unflatten(shaped))
        return results[1].unflatten(rows)

    return compute_blocks


def _split(matrix: Any, leaves: Args, axis: int) -> list[Any]:
    return np.split(matrix, np.cumsum([np.size(leaf) for leaf in leaves])[:-1], axis)


def jacobian(f: Function, argnums: ArgNums = 0) -> Function:
    r"""Return the function that gives the matrix :math:`J_{ij} = \partial f_i/\partial x_j`.

    The shape is ``f(x).shape + x.shape``. For trees, each leaf of ``f(x)`` becomes a tree like
    ``x`` of such blocks. It runs ``f`` once, and then maps reverse mode over the rows or forward
    mode over the columns, whichever are fewer. For a complex ``x`` it differentiates along the real
    axis, which gives the complex derivative if ``f`` is holomorphic.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return name_derivative(
        "jacobian", f, _differentiate_in_blocks(f, argnums, compute_jacobian_matrix)
    )


def hessian(f: Function, argnums: ArgNums = 0) -> Function:
    r"""Return the function :math:`x \mapsto \nabla^2 f(x)`, of shape ``x.shape + x.shape``.

    It maps :func:`hvp` over batches of columns, and calls ``f`` once for each batch.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    compute = _differentiate_in_blocks(grad(f, argnums), argnums, _compute_hessian_matrix)
    return name_derivative("hessian", f, compute)
