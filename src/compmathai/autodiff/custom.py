"""Derivatives that the user supplies: ``primitive`` and ``custom_vjp``."""

import functools
import inspect
import itertools
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.batching import vmap
from compmathai.autodiff.compiler.ir import IR
from compmathai.autodiff.compiler.numpy_backend import get_compiled
from compmathai.autodiff.compiler.program import is_static
from compmathai.autodiff.compiler.staging import compute_example, stage
from compmathai.autodiff.core import SINGULAR, Args, Params, Primitive, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.reverse import instantiate_zeros, transpose_linear
from compmathai.autodiff.rules import (
    ElementwisePrimitive,
    GeneralPrimitive,
    MultiOutputPrimitive,
    broadcast_batch,
    merge_lists,
    partition_list,
)
from compmathai.autodiff.tracer import NUMBERS, Tracer, asarray, get_shape, snapshot
from compmathai.autodiff.transforms import conjugate_all, copy_value


def primitive(f: Rule, *, derivative: Any = None, jvp: Any = None, vjp: Any = None) -> Primitive:
    r"""Give a function that cannot be traced, or should not be, a derivative of your own.

    Parameters
    ----------
    f : callable
        ``f(*args, **settings)`` is only ever called on plain values. It returns one array, and
        changes none of its arguments.
    derivative : callable, optional
        For an ``f`` that acts entry by entry: ``derivative(out, *args)`` is :math:`f'`.
    jvp, vjp : callable, optional
        For any other: ``jvp(v, out, *args)`` is :math:`Jv`, for forward mode, and
        ``vjp(u, out, *args)`` is :math:`J^\top u`, for reverse mode.

    For several arguments give a list, with a rule for each. Rules written in traceable NumPy, or
    with the new primitive itself, give higher derivatives too. Test them with :func:`check_grad`.

    Examples
    --------
    >>> from compmathai import grad
    >>> softplus = primitive(lambda x: np.logaddexp(0, x), derivative=lambda y, x: 1 - np.exp(-y))
    >>> print(grad(softplus)(0.0), grad(grad(softplus))(0.0))
    0.5 0.25
    """
    if (derivative is None) == (jvp is None and vjp is None):
        raise TypeError("give either derivative, for an elementwise function, or jvp and vjp")
    name = getattr(f, "__name__", "primitive").strip("_<>")

    def impl(*args: Any, **params: Any) -> Any:
        out = f(*args, **params)
        if isinstance(out, Tracer | tuple | list | dict):
            raise TracingError(
                f"the primitive {name} must return one plain array. Pass traced values to it by "
                "position, not by keyword or closure."
            )
        return np.array(asarray(out))[()]  # a copy, because f may reuse its buffer

    def apply_chain_rule(rule: Rule) -> Rule:
        return lambda g, *values, **params: g * rule(*values, **params)

    def conjugate_rule(rule: Rule | None) -> Rule | None:
        def apply(g: Any, *values: Any, **params: Any) -> Any:
            return conjugate_all([rule(*conjugate_all([g]), *values, **params)])[0]  # type: ignore[misc]

        return rule and apply

    as_list = lambda rules: list(rules) if isinstance(rules, list | tuple) else [rules]
    result: Any
    if derivative is None:
        vjps = [*map(conjugate_rule, as_list(vjp))]
        result = GeneralPrimitive(name, impl, as_list(jvp), vjps, is_custom=True)
    else:
        partials = map(apply_chain_rule, as_list(derivative))
        result = ElementwisePrimitive(name, impl, *partials, nan_risk=SINGULAR, is_custom=True)
    result.function = f
    return result


def _call_function(*args: Any, function: Rule, **rules: Any) -> list[Any]:
    return (get_compiled(function) if type(function) is IR else function)(*args)


class CustomVJPPrimitive(MultiOutputPrimitive):
    """A call of ``function``, differentiated by ``forward`` and ``backward``, all on lists.

    They take the first ``count`` arguments. Staging turns ``function`` into an IR, whose further
    arguments are the traced values that it closed over.
    """

    is_view = True

    def __init__(self) -> None:
        super().__init__("custom_vjp", _call_function, batch=self._batch)

    def stage(self, args: Args, params: Params) -> tuple[Args, Params]:
        if type(params["function"]) is IR:
            return args, params
        ir, captured = stage(params["function"], args)
        ir = IR(
            [*ir.inputs[len(captured) :], *ir.inputs[: len(captured)]], ir.equations, ir.outputs
        )
        return [*args, *captured], params | {"function": ir}

    def compute_example(self, *args: Any, function: IR, **rules: Any) -> list[Any]:
        return function.evaluate(args, compute_example)

    def _batch(
        self,
        args: Args,
        is_batched: Args,
        function: Rule,
        forward: Rule,
        backward: Rule,
        count: int,
    ) -> Any:
        rules = {"forward": vmap(forward), "backward": vmap(backward)}
        return self(
            *broadcast_batch(args, is_batched), function=vmap(function), count=count, **rules
        )

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        count = params["count"]
        if any(is_active[count:]):
            raise TracingError(_CLOSURE)
        outs, residuals = params["forward"](*map(copy_value, args[:count]))

        def pullback(gs: Args) -> list[Any]:
            gs = [*map(copy_value, conjugate_all(instantiate_zeros(gs, outs)))]
            return conjugate_all(
                partition_list(is_active[:count], params["backward"](residuals, gs))[0]
            )

        return outs, pullback

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        """The backward rule is linear, so its transpose is the forward derivative."""
        is_active = [tangent is not None for tangent in tangents]
        outs, pullback = self.call_with_vjp(args, is_active, params)
        is_inexact = [y.dtype.kind in "fc" for y in outs]
        linear_map = lambda *gs: pullback(merge_lists(is_inexact, gs))
        likes, given = partition_list(is_inexact, outs)[0], partition_list(is_active, tangents)[0]
        return outs, merge_lists(is_inexact, transpose_linear(linear_map, likes, given))


_custom_vjp_p = CustomVJPPrimitive()
_CLOSURE = (
    "a custom_vjp function closes over a value that is being differentiated, for which its "
    "backward rule gives no cotangent. Pass that value as an argument."
)


class custom_vjp:
    """Wrap ``f`` so that it is differentiated by rules of your own, given with :meth:`defvjp`.

    The arguments and the result may be trees. Forward mode transposes the backward rule, and
    higher derivatives differentiate both rules, so write those in traceable NumPy. For a function
    that cannot be traced itself, use :func:`primitive`.

    Parameters
    ----------
    f : callable
    nondiff_argnums : tuple of int
        The positions of arguments that are not differentiated, such as functions. The backward
        rule receives them first.

    Examples
    --------
    >>> from compmathai import grad
    >>> clip_gradient = custom_vjp(lambda x: x)
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda residuals, g: (np.clip(g, -1, 1),))
    >>> print(grad(lambda x: 10 * clip_gradient(x))(2.0))
    1.0
    """

    def __init__(self, f: Rule, nondiff_argnums: tuple[int, ...] = ()) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._nondiff_argnums = f, tuple(nondiff_argnums)
        self._rules: tuple[Rule, ...] = ()

    def defvjp(self, fwd: Rule, bwd: Rule) -> None:
        """Set the forward and the backward rule.

        ``fwd(*args)`` returns ``(f(*args), residuals)``. ``bwd(residuals, g)`` returns a tuple with
        the cotangent of each argument, or None for zero.
        """
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._rules:
            raise TypeError("call defvjp(fwd, bwd) before using a custom_vjp function")
        if kwargs or getattr(self._f, "__defaults__", None):
            bound = inspect.signature(self._f).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        fwd, bwd = self._rules
        is_fixed = [index in self._nondiff_argnums for index in range(len(args))]
        fixed, variable = partition_list(is_fixed, args)
        leaves, structure = tree.flatten(tuple(variable))
        if not any(type(snapshot(leaf)) is Tracer for leaf in leaves):
            return self._f(*args)
        is_input = [not is_static(leaf) for leaf in leaves]
        inputs = [
            x if type(x) in NUMBERS else snapshot(asarray(x))
            for x in partition_list(is_input, leaves)[0]
        ]
        out_structures = []
        top_level = max(x.owner.level for x in inputs if type(x) is Tracer)

        def call(f: Rule, values: Args) -> Any:
            rebuilt = structure.unflatten(merge_lists(is_input, map(copy_value, values), leaves))
            return f(*merge_lists([not flag for flag in is_fixed], rebuilt, args))

        def flatten(result: Any) -> list[Any]:
            outs, out_structure = tree.flatten(result)
            out_structures.append(out_structure)
            return [copy_value(asarray(y)) for y in outs]

        def forward(*values: Any) -> tuple[list[Any], Any]:
            result, residuals = call(fwd, values)
            outs = flatten(result)
            if any(type(y) is Tracer and y.owner.level == top_level for y in outs):
                raise TracingError(_CLOSURE)
            return outs, tree.map(copy_value, residuals)

        def backward(residuals: Any, gs: Args) -> list[Any]:
            cotangents = bwd(*fixed, residuals, out_structures[0].unflatten(gs))
            matched = partition_list(is_input, _match_cotangents(structure, cotangents))[0]
            pairs = zip(matched, inputs, strict=True)
            return instantiate_zeros([_check_cotangent(g, x) for g, x in pairs], inputs)

        function = lambda *values: flatten(call(self._f, values))
        outs = _custom_vjp_p(
            *inputs, function=function, forward=forward, backward=backward, count=len(inputs)
        )
        return out_structures[0].unflatten(outs)


def _match_cotangents(structure: tree.Structure, cotangents: Any) -> list[Any]:
    if not isinstance(cotangents, tuple | list) or len(cotangents) != len(structure.children):
        raise TypeError(
            f"bwd must return a tuple of {len(structure.children)} cotangents, one for each "
            f"argument, got {cotangents!r:.60}"
        )
    pairs = zip(structure.children, cotangents, strict=True)
    matched = (
        [None] * len(child.paths()) if g is None else child.match(g, "cotangent")
        for child, g in pairs
    )
    return [*itertools.chain.from_iterable(matched)]


def _check_cotangent(g: Any, x: Any) -> Any:
    if g is not None and get_shape(g := snapshot(asarray(g))) != get_shape(x):
        raise ValueError(f"bwd must return a cotangent of shape {get_shape(x)}, got {g.shape}")
    return g
