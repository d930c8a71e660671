"""The source of what a program refers to: its constants, and the kernels that it calls."""

import ast
import base64
import inspect
import re
import sys
import textwrap
import types
import zlib
from typing import Any

import numpy as np

_MODULES = (
    "base64",
    "math",
    "zlib",
    "scipy.linalg",
    "scipy.sparse",
    "scipy.sparse.linalg",
    "scipy.special",
)


def find_imports(code: str) -> list[str]:
    """Return the import statements that generated ``code`` needs."""
    used = (name for name in _MODULES if re.search(rf"(?<![\w.]){re.escape(name)}\.", code))
    return ["import numpy as np", *(f"import {name}" for name in used)]


def format_number(value: Any) -> str:
    """Return the literal for a Python number, or for nested lists of them."""
    if type(value) is complex:
        return f"complex({format_number(value.real)}, {format_number(value.imag)})"
    if type(value) is list:
        return f"[{', '.join(map(format_number, value))}]"
    return re.sub(r"inf|nan", r"np.\g<0>", repr(value))


def shorten(x: np.generic) -> Any:
    """Return the Python number with the fewest digits that rounds to ``x``."""
    return float(str(x)) if x.dtype.kind == "f" and type(x)(float(str(x))) == x else x.item()


def define_constant(name: str, value: Any) -> str:
    """Return a statement that rebuilds ``value`` exactly, or imports a user's function."""
    if not isinstance(value, np.ndarray | np.generic):
        module, attribute = getattr(value, "__module__", ""), getattr(value, "__name__", "")
        if module != "__main__" and getattr(sys.modules.get(module), attribute, None) is value:
            return f"from {module} import {attribute} as {name}"
        return f"# Define {name} before running this: it is a {type(value).__name__} of your own."
    dtype, flat = f"np.{value.dtype.name}", value.ravel()
    reshape = "" if value.ndim == 1 else f".reshape({value.shape})"
    if flat.size > 1 and flat.tobytes() == flat[:1].tobytes() * flat.size:
        return f"{name} = np.full({value.shape}, {format_number(flat[0].item())}, {dtype})"
    if value.dtype.kind == "i" and np.array_equal(flat, np.arange(flat.size)):
        return f"{name} = np.arange({flat.size}, dtype={dtype}){reshape}"
    if flat.size <= 64 and value.dtype.char not in "gG":
        statement = f"{name} = np.array({format_number(flat.tolist())}, {dtype}){reshape}"
        return textwrap.fill(statement, 96, subsequent_indent="    ", break_on_hyphens=False)
    packed = base64.b64encode(zlib.compress(value.tobytes(), 1)).decode()
    rows = "".join(f'    "{packed[start : start + 92]}"\n' for start in range(0, len(packed), 92))
    data = f"zlib.decompress(base64.b64decode(\n{rows}))"
    return f'{name} = np.frombuffer({data}, "{value.dtype.str}"){reshape}'


def is_kernel(value: Any) -> bool:
    """Return whether ``value`` is a function of this package, whose source a program includes."""
    is_function = isinstance(value, types.FunctionType) and "<" not in value.__qualname__
    return is_function and value.__module__.startswith("compmathai.")


def define_kernel(name: str, function: Any, definitions: dict[str, str]) -> None:
    """Add to ``definitions`` the source of ``function``, and of the globals that it uses."""
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    node.name = name
    for part in ast.walk(node):  # an annotation may name a type that the program does not import
        if isinstance(part, ast.arg | ast.FunctionDef):
            setattr(part, "annotation" if isinstance(part, ast.arg) else "returns", None)
    definitions[name] = ast.unparse(node)
    for part in ast.walk(node):
        if not isinstance(part, ast.Name) or part.id in definitions:
            continue
        value = function.__globals__.get(part.id, np)
        if is_kernel(value):
            define_kernel(part.id, value, definitions)
        elif isinstance(value, int | float | str | tuple):
            definitions[part.id] = f"{part.id} = {value!r}"
        elif not isinstance(value, types.ModuleType):
            definitions[part.id] = define_constant(part.id, value)
        elif value is not np:
            definitions[part.id] = f"import {value.__name__} as {part.id}"
