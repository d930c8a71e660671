"""Derivatives of functions of numbers, arrays and trees, by forward and reverse mode."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.core import Args, Trace
from compmathai.autodiff.forward import JVPTrace
from compmathai.autodiff.proxies import restore_labels
from compmathai.autodiff.reverse import instantiate_zeros, make_pullback
from compmathai.autodiff.rules import expand
from compmathai.autodiff.tape import Tape
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import Tracer, asarray, get_dtype, get_shape, snapshot

Function = Callable[..., Any]
ArgNums = int | tuple[int, ...]


def copy_value(x: Any) -> Any:
    """Return the value of ``x`` in an object that shares no memory with any other."""
    x = snapshot(x)
    if type(x) is np.ndarray:
        return x.copy("K") if x.ndim else x[()]
    return np.float64(x) if type(x) is float else x


def flatten_point(x: Any) -> tuple[list[Any], Callable[[Args], Any], tree.Structure]:
    """Return the leaves of ``x`` as floats, a function that rebuilds it, and its structure."""
    originals, structure = tree.flatten(x)
    if not originals:
        raise ValueError(f"there are no numbers to differentiate with respect to in {x!r}")
    leaves = []
    for leaf in originals:
        if type(leaf) in (float, int):
            leaves.append(float(leaf))
        else:
            leaf = asarray(leaf)
            leaves.append(copy_value(leaf if leaf.dtype.kind in "fc" else leaf.astype(float)))
    return leaves, lambda new: structure.unflatten(map(restore_labels, new, originals)), structure


def flatten_result(result: Any, has_aux: bool) -> tuple[list[Any], tree.Structure, Any]:
    """Return the leaves and the structure of a function's value, and its auxiliary result."""
    aux = None
    if has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("with has_aux=True the function must return a pair (value, aux)")
        result, aux = result
    if result is None:
        raise TypeError("the function returned None: is a return statement missing?")
    leaves, structure = tree.flatten(result)
    return [y if type(y) is float else snapshot(asarray(y)) for y in leaves], structure, aux


def _flatten_direction(structure: tree.Structure, direction: Any, likes: Args, name: str) -> Any:
    """Return the leaves of a tangent or cotangent, checked against the values ``likes``."""
    leaves = []
    for index, (d, like) in enumerate(zip(structure.match(direction, name), likes, strict=True)):
        d, dtype = d if type(d) is float else snapshot(asarray(d)), get_dtype(like)
        if get_shape(d) != get_shape(like):
            path = structure.paths()[index]
            raise ValueError(f"{name}{path} has shape {get_shape(d)}, but needs {get_shape(like)}")
        leaves.append(expand(d, get_shape(d), dtype) if dtype.kind in "fc" else d)
    return leaves


def _unwrap(trace: Trace, x: Any) -> Any:
    """Return a copy of the result ``x``, without the tracer of ``trace``."""
    if hasattr(type(x), "to_tracer") or (type(x) is np.ndarray and x.dtype == object):
        x = asarray(x)
    if type(x := snapshot(x)) is Tracer:
        if x.owner is trace:
            return copy_value(x.value)
        x.owner.check_open()
    return copy_value(x)


def conjugate_all(values: Args) -> list[Any]:
    return [np.conjugate(x) if x is not None and get_dtype(x).kind == "c" else x for x in values]


def jvp(f: Function, x: Any, v: Any, *, has_aux: bool = False) -> tuple[Any, ...]:
    """Return :math:`f(x)` and the directional derivative :math:`J(x)\\,v`, by forward mode.

    ``v`` has the structure and shapes of ``x``, and the derivative has those of ``f(x)``. With
    ``has_aux``, ``f`` returns ``(value, aux)``, and ``aux`` comes third, undifferentiated. At a
    kink of ``abs`` or ``maximum`` it is the one-sided derivative along ``v``.

    >>> print(*jvp(lambda x: x**3, 2.0, 1.0))
    8.0 12.0
    """
    leaves, unflatten, structure = flatten_point(x)
    tangents = _flatten_direction(structure, v, leaves, "v")
    with JVPTrace() as trace:
        result = f(unflatten(list(map(trace.make_tracer, leaves, tangents))))
        outs, out_structure, aux = flatten_result(result, has_aux)
        aux = tree.map(functools.partial(_unwrap, trace), aux)
    value = out_structure.unflatten([_unwrap(trace, y) for y in outs])
    out_tangents = instantiate_zeros(
        [y.state[0] if trace.owns(y) else None for y in outs], outs, True
    )
    tangent = out_structure.unflatten(map(copy_value, out_tangents))
    return (value, tangent, aux) if has_aux else (value, tangent)


def vjp(f: Function, x: Any, *, has_aux: bool = False) -> tuple[Any, ...]:
    r"""Return :math:`f(x)` and the pullback :math:`u \mapsto J(x)^\top u`, by reverse mode.

    ``u`` has the structure and shapes of ``f(x)``, and ``pullback(u)`` has those of ``x``. It can
    be called many times. With ``has_aux``, ``f`` returns ``(value, aux)``, and ``aux`` comes third.
    For complex values the transpose is the conjugate transpose.

    >>> value, pullback = vjp(np.cumsum, np.ones(3))
    >>> pullback(np.ones(3))
    array([3., 2., 1.])
    """
    leaves, unflatten, structure = flatten_point(x)
    with Tape() as tape:
        result = f(unflatten([tape.add_input(leaf) for leaf in leaves]))
        outs, out_structure, aux = flatten_result(result, has_aux)
        aux = tree.map(functools.partial(_unwrap, tape), aux) if has_aux else None
    flat_pullback = make_pullback(tape, len(leaves), outs)

    def pullback(u: Any) -> Any:
        gs = flat_pullback(conjugate_all(_flatten_direction(out_structure, u, outs, "u")))
        return structure.unflatten(
            map(copy_value, conjugate_all(instantiate_zeros(gs, leaves, True)))
        )

    value = out_structure.unflatten([_unwrap(tape, y) for y in outs])
    return (value, pullback, aux) if has_aux else (value, pullback)


def select_arguments(
    f: Function, argnums: ArgNums, args: Args, kwargs: Any
) -> tuple[Function, Any]:
    """Return ``f`` as a function of the arguments ``argnums`` alone, and those arguments."""
    if argnums == 0 and args:
        return lambda x: f(x, *args[1:], **kwargs), args[0]
    is_single = not isinstance(argnums, tuple | list)
    indices: Any = (argnums,) if is_single else argnums
    if not all(isinstance(k, int) and -len(args) <= k < len(args) for k in indices):
        raise TypeError(f"argnums must index the {len(args)} positional arguments, got {argnums!r}")
    if len({k % len(args) for k in indices}) < len(indices):
        raise ValueError(f"argnums must not repeat an argument, got {argnums!r}")

    def call(x: Any) -> Any:
        merged = list(args)
        for index, value in zip(indices, (x,) if is_single else x, strict=True):
            merged[index] = value
        return f(*merged, **kwargs)

    return call, args[indices[0]] if is_single else tuple(args[k] for k in indices)


def name_derivative(prefix: str, f: Function, derivative: Function) -> Function:
    """Give ``derivative`` a name, and the argument names of ``f``, for ``trace`` and ``help``."""
    functools.update_wrapper(derivative, f, assigned=(), updated=())
    derivative.__name__ = derivative.__qualname__ = f"{prefix}_{getattr(f, '__name__', 'f')}"
    return derivative


def value_and_grad(f: Function, argnums: ArgNums = 0, *, has_aux: bool = False) -> Function:
    r"""Return the function :math:`(x, \ldots) \mapsto (f(x, \ldots), \nabla_x f(x, \ldots))`.

    It costs a small multiple of ``f``, however many numbers ``x`` holds. With ``has_aux``, ``f``
    returns ``(value, aux)``, and the result is ``((value, aux), gradient)``.

    >>> print(*value_and_grad(lambda x, c: c * x**2)(3.0, 2.0))
    18.0 12.0
    """

    def compute_both(*args: Any, **kwargs: Any) -> Any:
        value, pullback, *aux = vjp(*select_arguments(f, argnums, args, kwargs), has_aux=has_aux)
        if getattr(value, "shape", None) != ():
            actual = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise TypeError(
                f"a gradient needs a function that returns one number, not {actual}. Take its "
                "np.sum or np.mean, use jacobian, or pass has_aux=True for (value, aux)."
            )
        if value.dtype.kind == "c":
            raise TypeError("a gradient needs a real result: take .real or abs, or use jacobian.")
        return (value, *aux) if has_aux else value, pullback(1.0)

    return name_derivative("value_and_grad", f, compute_both)


def grad(f: Function, argnums: ArgNums = 0, *, has_aux: bool = False) -> Function:
    r"""Return the function :math:`(x, \ldots) \mapsto \nabla_x f(x, \ldots)`.

    Parameters
    ----------
    f : callable
        Plain NumPy code that returns one real number. It may write in place, and then works on a
        copy of ``x``.
    argnums : int or tuple of int
        The position of ``x``, which is a number, an array or a tree of them. The gradient has the
        same structure, shapes and precision. A tuple of positions gives a tuple of gradients.
    has_aux : bool
        If true, ``f`` returns ``(value, aux)``, and the result is ``(gradient, aux)``.

    Notes
    -----
    For a complex :math:`z = a + ib` the gradient is :math:`\partial_a f + i\,\partial_b f`, the
    direction of steepest ascent, as in PyTorch. JAX returns its conjugate.

    At a tie, ``abs``, ``maximum``, ``minimum``, ``clip`` and a comparison in ``np.where`` all take
    the limit from the same side, that of larger inputs. So ``abs`` has slope 1 at 0, and a smooth
    function written with them gets its true derivatives, within the limits that the reference
    lists under "Ties". Entries that tie in ``max`` or ``min``
    share the derivative equally, and a norm has gradient zero at zero.

    Entries that ``np.where`` or an index discards add nothing to the gradient, even if they are
    NaN.

    Examples
    --------
    >>> grad(lambda p: np.sum(p["w"] ** 2))({"w": np.array([1.0, 2.0])})
    {'w': array([2., 4.])}
    >>> print(grad(grad(np.cos))(0.0))
    -1.0
    """
    compute_both = value_and_grad(f, argnums, has_aux=has_aux)

    def compute_gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradient = compute_both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return name_derivative("grad", f, compute_gradient)


def hvp(f: Function, x: Any, v: Any) -> Any:
    r"""Return :math:`\nabla^2 f(x)\,v` without forming the Hessian: forward mode over reverse.

    >>> hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.ones(2))
    array([ 6., 12.])
    """
    return jvp(grad(f), x, v)[1]


def stop_gradient(x: Any) -> Any:
    """Return ``x``, a number, array or tree, as a constant for every derivative being taken.

    >>> print(grad(lambda x: x * stop_gradient(x))(3.0))
    3.0
    """

    def stop(leaf: Any) -> Any:
        if type(leaf) is Tracer:
            return copy_value(detach(leaf))  # the caller must not write to a value on a tape
        return leaf.map_data(stop) if hasattr(type(leaf), "to_tracer") else leaf

    return tree.map(stop, x)
