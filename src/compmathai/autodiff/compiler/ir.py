"""The intermediate representation (IR): a list of equations between variables of fixed shape."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import Args, Params
from compmathai.autodiff.tracer import get_dtype, get_shape, is_weak


class Var:
    """A value that differs from run to run. Anything else in an equation is a constant."""

    __slots__ = ("cotangent_of", "dtype", "is_weak", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, is_weak: bool = False) -> None:
        self.shape, self.dtype, self.is_weak = shape, dtype, is_weak
        self.cotangent_of: Var | None = None  # for naming it in the source

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))


def get_type(x: Any) -> tuple[tuple[int, ...], np.dtype, bool]:
    """Return all that a program assumes about a variable or a value: shape, dtype and weakness."""
    return get_shape(x), get_dtype(x), x.is_weak if type(x) is Var else is_weak(x)


class Equation(NamedTuple):
    """``outputs = primitive(*inputs, **params)``."""

    primitive: Any
    inputs: tuple[Any, ...]
    params: Params
    outputs: tuple[Var, ...]
    is_backward: bool = False  # it was recorded after a backward pass began
    ignored_errors: frozenset[str] = frozenset()  # the floating-point warnings that were off


class IR:
    """A function from ``inputs`` to ``outputs``. Calling it applies its primitives, so it can be
    differentiated, mapped and staged like the function that it was recorded from."""

    def __init__(self, inputs: Args, equations: list[Equation], outputs: Args) -> None:
        self.inputs, self.equations, self.outputs = inputs, equations, outputs
        self.compiled: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> list[Any]:
        return self.evaluate(args, lambda primitive, values, params: primitive(*values, **params))

    def evaluate(self, args: Args, apply: Callable[[Any, Args, Params], Any]) -> list[Any]:
        """Return the outputs, computing each equation by ``apply(primitive, values, params)``."""
        values = dict(zip(self.inputs, args, strict=True))
        read = lambda x: values[x] if type(x) is Var else x
        for primitive, inputs, params, outputs, _, ignored_errors in self.equations:
            with np.errstate(**dict.fromkeys(ignored_errors, "ignore")):  # type: ignore[arg-type]
                out = apply(primitive, [*map(read, inputs)], params)
            values.update(zip(outputs, out if primitive.multiple_results else [out], strict=True))
        return [*map(read, self.outputs)]

    def find_dependents(self, is_source: Args, differentiable_only: bool) -> list[bool]:
        """Return for each output whether it depends on a flagged input."""
        reached = {var for var, flag in zip(self.inputs, is_source, strict=True) if flag}
        for primitive, inputs, params, outputs, *_ in self.equations:
            flags = [type(x) is Var and x in reached for x in inputs]
            if any(flags) and (primitive.is_differentiable or not differentiable_only):
                if hasattr(primitive, "find_dependents"):
                    flags = primitive.find_dependents(flags, differentiable_only, **params)
                else:
                    flags = [True] * len(outputs)
                for var, flag in zip(outputs, flags, strict=True):
                    if flag and (var.dtype.kind in "fc" or not differentiable_only):
                        reached.add(var)
        return [type(x) is Var and x in reached for x in self.outputs]

    def make_key(self, ignore_functions: bool = False) -> tuple[Any, ...]:
        """Return a hashable value that is equal only for IRs that compute the same function."""
        numbers = {var: number for number, var in enumerate(self.inputs)}
        encoded_arrays: dict[int, Any] = {}

        def encode(x: Any) -> Any:
            if type(x) is Var:
                return numbers.setdefault(x, len(numbers))
            if type(x) is IR:
                return x.make_key(ignore_functions)
            if type(x) is np.ndarray:
                if id(x) not in encoded_arrays:
                    data = x if any(x.strides) else x.flat[:1]
                    encoded_arrays[id(x)] = x.shape, x.dtype, data.tobytes()
                return encoded_arrays[id(x)]
            if type(x) in (tuple, list):
                return tuple(map(encode, x))
            if callable(x) and ignore_functions:
                return getattr(x, "name", None)
            return x if callable(x) else make_constant_key(x)

        equations = [
            (e.primitive, e.inputs, [*e.params.items()], e.outputs) for e in self.equations
        ]
        return (*map(get_type, self.inputs), encode(equations), encode([*self.outputs]))


def make_constant_key(x: Any) -> Any:
    """Return a key that is equal only for interchangeable constants, which 1 and 1.0 are not."""
    if type(x) is Var:
        return x
    if type(x) is tuple:
        return tuple(map(make_constant_key, x))
    if (
        x is None
        or x is ...
        or isinstance(x, int | float | complex | str | slice | np.generic | np.dtype)
    ):
        return repr(x)
    return (id(x),)  # equal arrays are one object, because of ConstantPool
