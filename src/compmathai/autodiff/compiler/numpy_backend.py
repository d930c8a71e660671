"""Print an IR as NumPy source, and compile it."""

import builtins
import itertools
import keyword
import linecache
import re
import weakref
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from compmathai.autodiff.compiler.buffers import BufferPlan, is_view
from compmathai.autodiff.compiler.ir import IR, Equation, Var, get_type
from compmathai.autodiff.compiler.literals import find_imports, format_number, shorten
from compmathai.autodiff.compiler.passes import lower
from compmathai.autodiff.core import Args
from compmathai.autodiff.primitives.elementwise import is_number
from compmathai.autodiff.primitives.indexing import add_at, format_index
from compmathai.autodiff.tracer import PYTHON_NUMBERS

COMPARISON, BITWISE, SUM, PRODUCT, SIGN, POWER, ATOM = range(7)
_OPERATORS = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "floordiv": ("//", PRODUCT),
    "remainder": ("%", PRODUCT),
    "matmul": ("@", PRODUCT),
    "power": ("**", POWER),
    "bitwise_and": ("&", BITWISE),
    "bitwise_or": ("|", BITWISE),
    "bitwise_xor": ("^", BITWISE),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "greater": (">", COMPARISON),
    "greater_equal": (">=", COMPARISON),
    "equal": ("==", COMPARISON),
    "not_equal": ("!=", COMPARISON),
}
_MAX_INLINE_LENGTH = 44  # characters; a longer expression gets a line and a name
_MIN_DELETED_SIZE = 2048  # entries; freeing a smaller array early is not worth a line
_program_numbers = itertools.count(1)


class Expression(str):
    """The source of a value, with what a primitive's ``source`` needs to know about it."""

    precedence: int
    is_weak: bool
    ndim: int
    hoist: Any  # turns a constant expression into a name, so that it is evaluated once
    reads: frozenset[Var]  # the named variables in it

    def bind_at_least(self, precedence: int) -> str:
        return self if self.precedence >= precedence else f"({self})"

    atom = property(lambda self: self.bind_at_least(ATOM))
    array = property(lambda self: f"np.asarray({self})" if self.is_weak else self.atom)


class Namespace:
    """The identifiers of one generated module, and the objects that they stand for."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self.hoisted: dict[str, str] = {}  # a constant expression, and its name
        self.ignored_errors: set[str] = set()
        self.largest_size = 0  # of any array, in bytes
        self._taken = {"np", "scipy", "base64", "math", "zlib", *keyword.kwlist, *dir(builtins)}
        self._counts: Counter[str] = Counter()
        self._object_names: dict[int, str] = {}

    def make_name(self, hint: str, numbered: bool = False) -> str:
        """Return an unused identifier close to ``hint``, which may be any text."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:40]
        name = stem = stem if stem[:1].isalpha() else f"x{stem}"
        while name in self._taken or (numbered and name == stem):
            self._counts[stem] += 1
            name = f"{stem}{'' if numbered else '_'}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def hoist(self, code: str) -> str:
        if code not in self.hoisted:
            self.hoisted[code] = self.make_name("A", numbered=True)
        return self.hoisted[code]

    def format_constant(self, value: Any) -> str:
        """Return a literal for a simple value, and a name for anything else."""
        if value is None or value is ... or type(value) in (str, slice):
            return repr(value)
        if type(value) in PYTHON_NUMBERS:
            return format_number(value)
        if isinstance(value, np.number | np.bool_) and value.dtype.char not in "gG":
            return f"np.{value.dtype.name}({format_number(shorten(value))})"
        if isinstance(value, np.dtype):
            return f"np.{value.name}"
        if type(value) is tuple:
            return f"({', '.join(map(self.format_constant, value))}{',' * (len(value) == 1)})"
        if id(value) not in self._object_names:
            hint = getattr(value, "__name__", None)
            name = self.make_name(hint) if hint else self.make_name("c", numbered=True)
            self._object_names[id(value)], self.objects[name] = name, value
        return self._object_names[id(value)]

    def format_function(self, function: Any) -> str:
        name = getattr(function, "__name__", "")
        for path, module in (("np", np), ("np.linalg", np.linalg), ("np.fft", np.fft)):
            if vars(module).get(name) is function:
                return f"{path}.{name}"
        return self.format_constant(function)

    def define_function(self, name: str, code: str, extra_objects: Any = ()) -> Any:
        """Execute ``code`` and return its function ``name``, whose source tracebacks can show."""
        hoisted = [f"{variable} = {expression}" for expression, variable in self.hoisted.items()]
        code, filename = "\n".join([*hoisted, code]), f"<traced program {next(_program_numbers)}>"
        code = "\n".join([*find_imports(code), code, ""])
        scope = self.objects | dict(extra_objects)
        exec(compile(code, filename, "exec"), scope)
        function = scope.pop(name)
        linecache.cache[filename] = (len(code), None, code.splitlines(True), filename)
        weakref.finalize(function, linecache.cache.pop, filename, None)
        return function

    def format_definition(self, name: str, parameters: Args, lines: Args) -> str:
        settings = ", ".join(f'{error}="ignore"' for error in sorted(self.ignored_errors))
        header = [f"@np.errstate({settings})"] * bool(settings)
        lines = lines if lines[0] else lines[1:]
        return "\n".join([*header, f"def {name}({', '.join(parameters)}):", *indent(lines)])


def indent(lines: Args) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


class BlockPrinter:
    """Turns the equations of a lowered ``ir``, whose inputs have ``input_names``, into ``lines``.

    A primitive with a method ``format_statements(printer, equation)`` prints itself.
    """

    def __init__(
        self, namespace: Namespace, ir: IR, input_names: Args, donated: Collection[Var] = ()
    ) -> None:
        self.namespace, self.ir, self.buffers = namespace, ir, BufferPlan(ir, donated)
        self.names: dict[Var, str] = {}
        self._expressions: dict[Var, Expression] = {}
        for var, name in zip(ir.inputs, input_names, strict=True):
            self._bind(var, name)
        self.lines = self._format_block()

    def _wrap(self, code: str, like: Any, precedence: int = ATOM, reads: Any = ()) -> Expression:
        expression, (shape, _, is_weak) = Expression(code), get_type(like)
        expression.precedence, expression.is_weak, expression.ndim = precedence, is_weak, len(shape)
        expression.reads, expression.hoist = frozenset(reads), self.namespace.hoist
        return expression

    def _bind(self, var: Var, name: str) -> str:
        self.names[var], self._expressions[var] = name, self._wrap(name, var, reads=[var])
        return name

    def name_result(self, var: Var, equation: Equation) -> str:
        """Return a new name for ``var``, a result of ``equation``."""
        if equation.is_backward and var.cotangent_of in self.names:
            return self._bind(var, self.namespace.make_name(f"d_{self.names[var.cotangent_of]}"))
        return self._bind(var, self.namespace.make_name("vg"[equation.is_backward], numbered=True))

    def format_operand(self, x: Any, equation: Equation | None = None) -> Expression:
        if type(x) is Var:
            return self._expressions[x]
        if isinstance(x, np.generic) and equation and equation.primitive.is_elementwise:
            variables = (other for other in equation.inputs if type(other) is Var)
            if x.dtype.char not in "gG" and any(
                v.dtype == x.dtype and not v.is_weak for v in variables
            ):
                x = shorten(x)  # another operand already fixes the dtype
        code = self.namespace.format_constant(x)
        return self._wrap(code, x, SIGN if code[0] == "-" else ATOM)

    def format_copy(self, x: Any) -> str:
        """Return the source of a new, writable array with the value of the operand ``x``."""
        if type(x) is not np.ndarray or any(x.strides) or not x.size:
            operand = self.format_operand(x)
            return (
                f"{operand.atom}.copy()"
                if operand.ndim and type(x) is not Var
                else f"np.array({operand})"
            )
        fill = (
            f"np.full({x.shape}, {format_number(x.flat[0].item())}"
            if x.flat[0]
            else f"np.zeros({x.shape}"
        )
        return f"{fill}, np.{x.dtype.name})"

    def format_results(self) -> list[str]:
        """Return the source of each output, copied if it would share memory with anything else."""
        return [
            self.format_copy(y)
            if get_type(y)[0] and not self.buffers.claim(y)
            else self.format_operand(y)
            for y in self.ir.outputs
        ]

    def _format_call(self, equation: Equation) -> Expression:
        primitive, inputs, params, (out, *_), *_ = equation
        operands = [self.format_operand(x, equation) for x in inputs]
        a, b, precedence = operands[0], operands[-1], ATOM
        name = None if primitive.is_custom else primitive.name
        if primitive.source:
            code = primitive.source(*operands, **params)
        elif name in ("negative", "invert"):
            code, precedence = f"{'-' if name == 'negative' else '~'}{a.bind_at_least(POWER)}", SIGN
        elif name == "matmul" and _are_tiny_matrices(*inputs):
            code = f"{a.atom}.dot({b})"
        elif name in ("divide", "power") and out.is_weak and _may_raise_in_python(equation):
            code = f"float(np.{name}(float({a}), {b}))"
        elif name in _OPERATORS:
            symbol, precedence = _OPERATORS[name]
            left = a.bind_at_least(precedence + (precedence in (POWER, BITWISE, COMPARISON)))
            code = (symbol if name == "power" else f" {symbol} ").join(
                [left, b.bind_at_least(precedence + 1)]
            )
        else:
            keywords = [f"{key}={self.namespace.format_constant(x)}" for key, x in params.items()]
            function = getattr(primitive, "function", primitive.impl)
            code = (
                f"{self.namespace.format_function(function)}({', '.join([*operands, *keywords])})"
            )
            code = code if function is primitive.impl else f"np.array({code})[()]"
        if out in self.buffers.copied:
            code += ".copy()"
        return self._wrap(code, out, precedence, (var for x in operands for var in x.reads))

    def _format_update(self, equation: Equation) -> list[str]:
        (target, values, *arrays), (out,) = equation.inputs, equation.outputs
        if isinstance(values, np.floating) and values.dtype.char != "g":
            values = shorten(values)  # the array fixes the dtype
        values, arrays = self.format_operand(values), [*map(self.format_operand, arrays)]
        lines, is_zero = [], type(target) is np.ndarray and not target.any()
        if out in self.buffers.in_place and target in self.names:
            name = self._bind(out, self.names[target])
        else:
            initial = (
                self.format_operand(target)
                if out in self.buffers.in_place
                else self.format_copy(target)
            )
            final = self._get_final_version(out)
            name = self._bind(out, self.name_result(final, equation))
            lines.append(f"{name} = {initial}  # {out.shape}")
        is_sum = equation.primitive.name == "scatter"
        if is_sum and any(x.ndim for x in arrays):
            if len(arrays) == out.ndim == arrays[0].ndim == 1:
                return [*lines, f"np.add.at({name}, {arrays[0]}, {values})"]
            kernel = self.namespace.format_constant(add_at)
            return [*lines, f"{kernel}({name}, [{', '.join(arrays)}], {values})"]
        index = format_index(equation.params["index"], arrays)
        return [*lines, f"{name}[{index}] {'+=' if is_sum and not is_zero else '='} {values}"]

    def _get_final_version(self, var: Var) -> Var:
        while var in self._next_version:
            var = self._next_version[var]
        return var

    def _find_inlined(self) -> set[Var]:
        """Return the variables that are used once, by an equation that no write precedes."""
        equations, users = self.ir.equations, dict[Var, Any]()
        writes_before = [
            *itertools.accumulate(
                (e.primitive.is_update or e.primitive.multiple_results for e in equations),
                initial=0,
            )
        ]
        for position, equation in enumerate(equations):
            for x in equation.inputs:
                if type(x) is Var:
                    is_loop = hasattr(equation.primitive, "format_statements")
                    users[x] = None if x in users or is_loop else position
        users.update((y, None) for y in self.ir.outputs if type(y) is Var)
        return {
            e.outputs[0]
            for position, e in enumerate(equations)
            if (user := users.get(e.outputs[0])) is not None
            and writes_before[user] == writes_before[position]
            and (e.is_backward == equations[user].is_backward or is_view(e))
        }

    def _format_block(self) -> list[str]:
        """Return the statements. A short expression that is used only once gets no name."""
        in_place = [e for e in self.ir.equations if e.outputs[0] in self.buffers.in_place]
        self._next_version = {e.inputs[0]: e.outputs[0] for e in in_place}
        inlined, statements = self._find_inlined(), []
        for equation in self.ir.equations:
            primitive, inputs, _, outputs, _, ignored_errors = equation
            self.namespace.ignored_errors |= ignored_errors
            self.namespace.largest_size = max(
                self.namespace.largest_size, outputs[0].size * outputs[0].dtype.itemsize
            )
            reads = {var for x in inputs if type(x) is Var for var in self._expressions[x].reads}
            if primitive.is_update:
                lines = self._format_update(equation)
            elif hasattr(primitive, "format_statements"):
                lines = primitive.format_statements(self, equation)
            else:
                code = self._format_call(equation)
                if outputs[0] in inlined and len(code) <= _MAX_INLINE_LENGTH:
                    self._expressions[outputs[0]] = code
                    continue
                targets = ", ".join(self.name_result(var, equation) for var in outputs)
                targets += "," * (primitive.multiple_results and len(outputs) == 1)
                shapes = ", ".join(str(var.shape) for var in outputs)
                lines = [f"{targets} = {code}" + f"  # {shapes}" * (shapes != "()")]
            statements.append((equation, lines, reads))
        return self._join(statements)

    def _join(self, statements: Args) -> list[str]:
        """Concatenate the statements, mark the backward pass, and free large arrays early."""
        last_use = {var: index for index, (_, _, reads) in enumerate(statements) for var in reads}
        kept = {*self.ir.inputs, *(y for y in self.ir.outputs if type(y) is Var)}
        input_names = {self.names[var] for var in self.ir.inputs}
        result, is_backward = list[str](), False
        for index, (equation, lines, reads) in enumerate(statements):
            if equation.is_backward and not is_backward:
                result, is_backward = [*result, "", "# backward pass"], True
            result += lines
            dead = {
                self.names[var]
                for var in reads - kept - self._next_version.keys()
                if last_use[var] == index and var.size >= _MIN_DELETED_SIZE
            }
            if (dead := dead - input_names) and index < len(statements) - 1:
                result.append(f"del {', '.join(sorted(dead))}")
        return result


def _are_tiny_matrices(a: Any, b: Any) -> bool:
    """Return whether ``a @ b`` is mostly overhead, which ``a.dot(b)`` more than halves.

    A matrix of one entry is left out: ``dot`` takes it for a scalar, and a zero would hide NaN.
    """
    return a.ndim == b.ndim == 2 and min(a.size, b.size) > 1 and a.size * b.shape[1] < 2048


def _may_raise_in_python(equation: Equation) -> bool:
    """Return whether Python's ``/`` or ``**`` on two numbers can differ from the primitive."""
    divisor_or_exponent, kind = equation.inputs[1], equation.outputs[0].dtype.kind
    if kind != "f" or not is_number(divisor_or_exponent):
        return kind == "f"
    return (
        divisor_or_exponent == 0
        if equation.primitive.name == "divide"
        else divisor_or_exponent != 2
    )


def get_compiled(ir: IR) -> Any:
    """Return ``ir`` as a Python function of plain values, which returns a list."""
    if ir.compiled is None:
        namespace = Namespace()
        parameters = [namespace.make_name("x", numbered=True) for _ in ir.inputs]
        printer = BlockPrinter(namespace, lower(ir), parameters)
        lines = [*printer.lines, f"return [{', '.join(printer.format_results())}]"]
        name = namespace.make_name("body")
        ir.compiled = namespace.define_function(
            name, namespace.format_definition(name, parameters, lines)
        )
    return ir.compiled
