"""Build a list of equations, merging repeats and applying algebraic identities on the way."""

import math
from typing import Any

import numpy as np

from compmathai.autodiff.compiler.ir import Equation, Var, get_type, make_constant_key
from compmathai.autodiff.core import Args, Params
from compmathai.autodiff.primitives.elementwise import (
    add_p,
    divide_p,
    is_number,
    multiply_p,
    negative_p,
    power_p,
    subtract_p,
)
from compmathai.autodiff.primitives.products import matmul_p
from compmathai.autodiff.primitives.reductions import reduce_sum_p
from compmathai.autodiff.primitives.shapes import broadcast_p, reshape_p, transpose_p
from compmathai.autodiff.tracer import get_dtype, get_shape


class EquationBuilder:
    """The ``equations`` so far, of which no two compute the same value."""

    def __init__(self) -> None:
        self.equations: list[Equation] = []
        self.is_backward, self.ignored_errors = False, frozenset[str]()
        self._producers: dict[Var, Equation] = {}
        self._known: dict[Any, tuple[Any, ...]] = {}

    def add(self, primitive: Any, inputs: Args, params: Params, *types: Any) -> tuple[Var, ...]:
        """Return variables for the results of ``primitive``, which have the given ``types``."""
        operands = [*map(make_constant_key, inputs)]
        if primitive is add_p or primitive is multiply_p:
            operands.sort(key=hash)
        key = (primitive, *operands, make_constant_key(tuple(params.items())) if params else None)
        if key not in self._known:
            result = (
                self._simplify(primitive, inputs, params, types[0]) if inputs and types else None
            )
            outputs: tuple[Any, ...] = (result,)
            if type(result) is not Var or get_type(result) != types[0]:
                outputs = tuple(Var(*output_type) for output_type in types)
                context = self.is_backward, self.ignored_errors
                self.equations.append(Equation(primitive, tuple(inputs), params, outputs, *context))
                self._producers.update(dict.fromkeys(outputs, self.equations[-1]))
            self._known[key] = outputs, inputs, params  # the key holds ids, so keep their objects
        return self._known[key][0]

    def _apply(self, primitive: Any, *inputs: Any, dtype: Any = None, **params: Any) -> Any:
        """Add an elementwise operation, whose dtype is by default that of its variables."""
        types = [*map(get_type, inputs)]
        if dtype is None:
            dtype = np.result_type(*[d.type(0).item() if weak else d for _, d, weak in types])
        shape = np.broadcast_shapes(*(shape for shape, _, _ in types))
        return self.add(primitive, inputs, params, (shape, dtype, all(t[2] for t in types)))[0]

    def _negate(self, x: Any) -> Any:
        return self._apply(negative_p, x) if type(x) is Var else -x

    def _get_inputs(self, primitive: Any, x: Any) -> Args:
        """Return the inputs from which ``primitive`` made ``x``, or none if it did not."""
        equation = self._producers.get(x) if type(x) is Var else None
        return equation.inputs if equation and equation.primitive is primitive else ()

    def _simplify(self, primitive: Any, inputs: Args, params: Params, result_type: Any) -> Any:
        """Return the same value by a cheaper route, or None. The caller checks its type."""
        a, b, (shape, dtype, _) = inputs[0], inputs[-1], result_type
        if (
            primitive.is_update
            and (values := self._remove_broadcast(inputs[1], dtype)) is not inputs[1]
        ):
            return self.add(primitive, (a, values, *inputs[2:]), params, result_type)[0]
        if primitive.is_elementwise and shape and not primitive.is_custom:
            small = [self._remove_broadcast(x, dtype) for x in inputs]
            if any(x is not y for x, y in zip(small, inputs, strict=True)):
                small_shape = np.broadcast_shapes(*map(get_shape, small))
                (out,) = self.add(primitive, small, params, (small_shape, dtype, False))
                if small_shape == shape:
                    return out
                return self.add(broadcast_p, [out], {"shape": shape}, result_type)[0]
        if primitive is reshape_p:
            (x,) = self._get_inputs(reshape_p, a) or inputs
            if get_type(x) == result_type or x is a:
                return x
            return self.add(reshape_p, [x], params, result_type)[0]
        if primitive is transpose_p and (inner := self._get_inputs(transpose_p, a)):
            axes = tuple(self._producers[a].params["axes"][k] for k in params["axes"])
            if axes == tuple(sorted(axes)):
                return inner[0]
            return self.add(transpose_p, inner, {"axes": axes}, result_type)[0]
        if dtype.kind != "f" or any(get_dtype(x) != dtype and not get_type(x)[2] for x in inputs):
            return None
        if primitive is matmul_p and a.ndim == b.ndim >= 2 and a.shape[-1] == 1:
            return self._apply(multiply_p, a, b)
        if primitive in (reduce_sum_p, divide_p) and (inner := self._get_inputs(negative_p, a)):
            return self._negate(self.add(primitive, (*inner, *inputs[1:]), params, result_type)[0])
        if primitive is multiply_p:
            return (
                self._simplify_product(b, a, True)
                if is_number(b)
                else self._simplify_product(a, b, False)
            )
        if primitive is negative_p:
            if (inner := self._get_inputs(multiply_p, a)) and is_number(inner[0]):
                return self._apply(multiply_p, -inner[0], inner[1])
            return inner[0] if (inner := self._get_inputs(negative_p, a)) else None
        if primitive is add_p or primitive is subtract_p:
            return self._simplify_sum(primitive is add_p, a, b)
        if (primitive is power_p or primitive is divide_p) and is_number(b) and b == 1:
            return a
        if primitive is power_p and is_number(b) and b in (3, 4) and a.ndim:  # pow is far slower
            square = self._apply(power_p, a, 2)
            return self._apply(multiply_p, square, a) if b == 3 else self._apply(power_p, square, 2)
        return None

    def _remove_broadcast(self, x: Any, dtype: np.dtype) -> Any:
        if type(x) is np.ndarray and x.size and x.dtype == dtype and dtype.kind == "f":
            first = x.flat[0]
            return (
                first if not any(x.strides) or (first == x.flat[-1] and (x == first).all()) else x
            )
        inner = self._get_inputs(broadcast_p, x)
        return inner[0] if inner and not inner[0].is_weak else x

    def _simplify_sum(self, is_addition: bool, a: Any, b: Any) -> Any:
        if inner := self._get_inputs(negative_p, b):
            return self._apply(subtract_p if is_addition else add_p, a, *inner)
        if is_addition and (inner := self._get_inputs(negative_p, a)):
            return self._apply(subtract_p, b, *inner)
        if is_number(b) and b == 0:
            return a
        if is_number(a) and a == 0:
            return b if is_addition else self._negate(b)
        return None

    def _simplify_product(self, a: Any, b: Any, is_swapped: bool) -> Any:
        if not is_number(a):  # move a sign outwards, where a sum may absorb it
            if inner := self._get_inputs(negative_p, a):
                return self._negate(self._apply(multiply_p, *inner, b))
            inner = self._get_inputs(negative_p, b)
            return self._negate(self._apply(multiply_p, a, *inner)) if inner else None
        if abs(a) == 1:
            return b if a == 1 else self._negate(b)
        if inner := self._get_inputs(negative_p, b):
            return self._apply(multiply_p, -a, *inner)
        if (inner := self._get_inputs(multiply_p, b)) and is_number(inner[0]):
            is_exact = any(abs(math.frexp(c)[0]) == 0.5 for c in (a, inner[0]))  # a power of two
            if is_exact and 1e-4 < abs(float(a) * float(inner[0])) < 1e4:
                return self._apply(multiply_p, a * inner[0], inner[1])
        return self._apply(multiply_p, a, b) if is_swapped else None
