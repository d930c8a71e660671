"""``scan``, a loop that stays a loop when it is traced, and ``checkpoint``, which saves memory."""

import functools
import math
import weakref
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.batching import Unbatched, call_batched
from compmathai.autodiff.compiler.ir import IR, get_type
from compmathai.autodiff.compiler.numpy_backend import get_compiled
from compmathai.autodiff.compiler.program import is_static
from compmathai.autodiff.compiler.staging import Staged, compute_example, get_example, stage
from compmathai.autodiff.compiler.state import StateMonitor
from compmathai.autodiff.core import ACTIVE_TRACES, Args, Params, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.loops import bind_loop, scan_p
from compmathai.autodiff.mutation import make_writable
from compmathai.autodiff.reverse import compute_vjp
from compmathai.autodiff.rules import MultiOutputPrimitive, merge_lists, partition_list, strengthen
from compmathai.autodiff.tracer import (
    NUMBERS,
    Tracer,
    asarray,
    get_dtype,
    get_shape,
    is_weak,
    overload,
    snapshot,
)
from compmathai.autodiff.transforms import copy_value
from compmathai.inputs import as_count, check_memory


def is_tracing() -> bool:
    """Return whether the running code is inside any transformation."""
    return bool(ACTIVE_TRACES.get())


def is_staging() -> bool:
    """Return whether the running code is being recorded as a program."""
    return any(trace.is_abstract for trace in ACTIVE_TRACES.get())


def _as_operand(x: Any) -> Any:
    return x if type(x) in NUMBERS else snapshot(asarray(x))


def _make_private(x: Any) -> Any:
    """Return a copy of a carried value, to which a step can write traced values."""
    x = x.copy() if type(x) is np.ndarray else x
    return make_writable(x) if get_shape(x) and is_tracing() else x


class _FlatStep:
    """``step`` as a function of lists, with checks of what it returns."""

    def __init__(self, step: Rule, carry: tree.Structure, x: tree.Structure) -> None:
        self.step, self.carry_structure, self.x_structure = step, carry, x
        self.output_structure: Any = None

    def __call__(self, carry: Args, x: Args) -> tuple[list[Any], list[Any]]:
        result = self.step(self.carry_structure.unflatten(carry), self.x_structure.unflatten(x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("step must return a pair (carry, output), with None for no output")
        if self.output_structure is None:
            self.output_structure = tree.flatten(result[1])[1]
        return (
            [
                x if type(x) is Tracer else _as_operand(x)
                for x in self.carry_structure.match(result[0], "carry")
            ],
            [*map(_as_operand, self.output_structure.match(result[1], "output"))],
        )


@overload("scan")
def scan(
    step: Rule,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    *,
    reverse: bool = False,
    checkpoint: bool = False,
    compiled: bool = False,
) -> tuple[Any, Any]:
    """Run ``carry, output = step(carry, x)`` for each row ``x`` of ``xs``, and stack the outputs.

    Under :func:`trace` and ``train`` the step is recorded once and the program gets a ``for`` loop,
    as does its derivative. So tracing takes the same time for any length. A step that branches on
    a value, has side effects or changes the carry's shape is unrolled like a Python loop instead.

    Parameters
    ----------
    step : callable
    init : tree
        The first carry. It is copied, so ``step`` may write to the carry in place.
    xs : tree of arrays with the same first axis, or None
    length : int, optional
        The number of iterations, which is needed if ``xs`` is None.
    reverse : bool
        Take the rows from last to first. The outputs keep the order of the rows.
    checkpoint : bool
        Make the memory of reverse mode grow as the square root of the length, by running each
        segment of that many steps a second time: see :func:`checkpoint`.
    compiled : bool
        Record the step and run it as generated code even outside :func:`trace`. This makes the
        derivatives of a long loop several times faster.

    Returns
    -------
    carry, outputs
        The last carry, and each leaf of the outputs with a new first axis.

    Examples
    --------
    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    carry, carry_structure = tree.flatten(init)
    rows, x_structure = tree.flatten(xs)
    carry, rows = [*map(_as_operand, carry)], [snapshot(asarray(x)) for x in rows]
    lengths: set[Any] = {x.shape[0] if x.ndim else None for x in rows}
    lengths |= set() if length is None else {as_count(length, "length", 0)}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(
            "xs must hold arrays whose first axes have one size, equal to length if that is given; "
            f"got the shapes {[x.shape for x in rows]} and length={length}"
        )
    flat_step, length = _FlatStep(step, carry_structure, x_structure), lengths.pop()
    checkpoint = checkpoint and is_tracing()
    run = functools.partial(_run_python_loop, flat_step, reverse=reverse)
    if checkpoint:
        run = functools.partial(_run_in_segments, run, _run_python_loop, reverse=reverse)
    if length > 1 and (compiled or checkpoint or is_staging()):
        final, ys = _run_staged(flat_step, run, carry, rows, length, reverse, checkpoint)
    else:
        final, ys = run(carry, rows, length)
    carry = [x.copy() if type(x) is np.ndarray else snapshot(x) for x in final]
    return carry_structure.unflatten(carry), flat_step.output_structure.unflatten(ys)


def _get_rows(xs: Args, index: int) -> list[Any]:
    return [copy_value(x[index]) if x.ndim > 1 else x[index] for x in xs]


def _split_rows(xs: Args, count: int, reverse: bool) -> tuple[Args, Args]:
    """Return the rows of the first ``count`` iterations, and those of the others."""
    if reverse:
        return [x[-count:] for x in xs], [x[:-count] for x in xs]
    return [x[:count] for x in xs], [x[count:] for x in xs]


def _continue_loop(run: Rule, result: Any, xs: Args, length: int, reverse: bool) -> Any:
    """Extend ``result``, a carry and stacked outputs, by ``length`` more iterations."""
    carry, ys = run([*map(snapshot, result[0])], xs, length)
    pairs = zip(result[1], ys, strict=True)
    return carry, [np.concatenate(pair[:: -1 if reverse else 1]) for pair in pairs]


def _run_python_loop(step: Rule, carry: Args, xs: Args, length: int, reverse: bool) -> Any:
    carry, outputs = [*map(_make_private, carry)], list[Args]()
    if not length:  # only the types of the outputs are needed
        zeros = [np.zeros(x.shape[1:], x.dtype)[()] for x in xs]
        with np.errstate(all="ignore"):
            ys = step([*map(_make_private, carry)], zeros)[1]
        return carry, [np.zeros((0, *get_shape(y)), get_dtype(y)) for y in ys]
    for index in range(length)[:: -1 if reverse else 1]:
        carry, ys = step(carry, _get_rows(xs, index))
        if not outputs:
            _check_output_memory(ys, length)
        if ys:
            outputs.append([y.copy() if type(y) is np.ndarray else y for y in ys])
    return carry, [np.stack(ys[:: -1 if reverse else 1]) for ys in zip(*outputs, strict=True)]


def _check_output_memory(ys: Args, length: int) -> None:
    for y in ys:
        check_memory("the outputs of scan", (length, *get_shape(y)), get_dtype(y))


def _run_staged(
    step: _FlatStep,
    run_unrolled: Rule,
    carry: Args,
    xs: Args,
    length: int,
    reverse: bool,
    checkpoint: bool,
) -> Any:
    """Run the loop as ``scan_p`` if one recorded iteration is valid for all, or else unrolled."""
    monitor = StateMonitor(step.step)
    if monitor.is_opaque:
        return run_unrolled(carry, xs, length)
    # An ordinary call comes first, because a staged one would leak tracers through side effects.
    first_xs, other_xs = _split_rows(xs, 1, reverse)
    first_result = _run_python_loop(step, carry, first_xs, 1, reverse)
    staged = None if monitor.has_changed() else _stage_step(step, carry, _get_rows(first_xs, 0))
    if staged is None:
        return _continue_loop(run_unrolled, first_result, other_xs, length - 1, reverse)
    (body, constants), carry = staged
    _check_output_memory(body.outputs[len(carry) :], length)

    def run(carry: Args, xs: Args, length: int) -> tuple[Args, Args]:
        counts = len(constants), len(carry)
        args = *constants, *carry, *xs
        outs = scan_p(*args, body=body, counts=counts, length=length, reverse=reverse)
        return outs[: len(carry)], outs[len(carry) :]

    if checkpoint:
        return _run_in_segments(run, bind_loop, carry, xs, length, reverse)
    return run(carry, xs, length)


def _stage_step(step: Rule, carry: Args, x: Args) -> tuple[Staged, Args] | None:
    """Return one staged iteration and the initial carry in the types that it preserves, if any."""

    def body(*args: Any) -> list[Any]:
        new_carry, ys = step(args[: len(carry)], args[len(carry) :])
        pairs = zip(new_carry, carry, strict=True)
        return [*(_promote(new, old) if is_weak(new) else new for new, old in pairs), *ys]

    for _ in range(len(carry) + 1):
        try:
            staged = stage(body, [*carry, *x])
        except Exception:  # the ordinary call succeeded, so this is a limit of staging
            return None
        outputs = staged.ir.outputs[: len(carry)]
        if [*map(get_type, outputs)] == [*map(get_type, carry)]:
            return staged, carry
        if [*map(get_shape, outputs)] != [*map(get_shape, carry)]:
            return None
        carry = [*map(_promote, carry, outputs)]  # an initial 0 becomes a float, for example
    return None


def _promote(x: Any, like: Any) -> Any:
    """Return ``x`` with the dtype and weakness of ``like``, if arithmetic would give it those."""
    (_, dtype, like_is_weak), x_is_weak = get_type(like), is_weak(x)
    if np.result_type(get_example(x), dtype) != dtype or (like_is_weak and not x_is_weak):
        return x
    if not like_is_weak:
        return strengthen(x, dtype)
    return x if get_dtype(x) == dtype else x + dtype.type(0).item()


def _run_in_segments(
    run: Rule, run_outer_loop: Rule, carry: Args, xs: Args, length: int, reverse: bool
) -> Any:
    """Apply ``run`` to checkpointed segments of about ``sqrt(length)`` steps, then to the rest."""
    size = math.isqrt(length)
    if size < 2:
        return run(carry, xs, length)
    count, remainder = divmod(length, size)
    segment_xs, other_xs = _split_rows(xs, count * size, reverse)
    segments = [x.reshape(count, size, *x.shape[1:]) for x in segment_xs]
    run_segment = checkpoint(lambda carry, rows: run(carry, rows, size))
    carry, ys = run_outer_loop(run_segment, carry, segments, count, reverse)
    result = carry, [y.reshape(count * size, *y.shape[2:]) for y in ys]
    return _continue_loop(run, result, other_xs, remainder, reverse) if remainder else result


class CallPrimitive(MultiOutputPrimitive):
    """A call of the IR ``function``, whose intermediate values reverse mode recomputes."""

    is_view = True

    def __init__(self, name: str) -> None:
        super().__init__(
            name, lambda *args, function: get_compiled(function)(*args), batch=self._batch
        )

    def compute_example(self, *args: Any, function: IR) -> list[Any]:
        return function.evaluate(args, compute_example)

    def find_dependents(self, is_source: Args, differentiable_only: bool, function: IR) -> Args:
        return function.find_dependents(is_source, differentiable_only)

    def _batch(self, args: Args, is_batched: Args, function: IR) -> list[Any]:
        flags = function.find_dependents(is_batched, False)
        mapped = lambda *args: [
            y if flag else y.value
            for y, flag in zip(call_batched(function, args, is_batched, flags), flags, strict=True)
        ]
        outs = self(*args, function=stage(mapped, args).ir)
        return [y if flag else Unbatched(y) for y, flag in zip(outs, flags, strict=True)]

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        return compute_jvp(params["function"], args, tangents)

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        call = lambda *active: params["function"](*merge_lists(is_active, active, args))
        pullback = lambda gs: compute_vjp(call, partition_list(is_active, args)[0])[1](gs)
        return self(*args, **params), pullback


_checkpoint_p = CallPrimitive("checkpoint")
_shared_irs: weakref.WeakValueDictionary[Any, IR] = weakref.WeakValueDictionary()


def checkpoint(f: Rule) -> Rule:
    r"""Return ``f`` with gradient checkpointing: reverse mode stores only its arguments.

    The backward pass computes the intermediate values again. Applied to each of :math:`\sqrt n`
    segments of a loop of :math:`n` steps, this makes memory grow as :math:`\sqrt n` for the price
    of one more forward pass. ``scan(..., checkpoint=True)`` does that.

    Examples
    --------
    >>> from compmathai import grad
    >>> print(grad(checkpoint(lambda x: np.sin(np.sin(x))))(0.0))
    1.0
    """

    @functools.wraps(f, assigned=("__name__", "__doc__"), updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (traces := ACTIVE_TRACES.get()):
            return f(*args, **kwargs)
        leaves, structure = tree.flatten((args, kwargs))
        is_input = [type(x) not in (int, bool) and not is_static(x) for x in leaves]
        inputs, out_structures = [*map(_as_operand, partition_list(is_input, leaves)[0])], []

        def call_flat(*values: Any) -> list[Any]:
            positional, keywords = structure.unflatten(merge_lists(is_input, values, leaves))
            outs, out_structure = tree.flatten(f(*positional, **keywords))
            out_structures.append(out_structure)
            return outs

        values_are_final = not any(trace.is_abstract or trace.batch_ndim for trace in traces)
        try:
            ir, captured = stage(call_flat, inputs, allows_branching=values_are_final)
        except TracingError:  # it needs plain values, so its intermediate values are stored
            return f(*args, **kwargs)
        ir = _shared_irs.setdefault(ir.make_key(), ir)  # equal segments share their code
        return out_structures[0].unflatten(_checkpoint_p(*captured, *inputs, function=ir))

    return call
