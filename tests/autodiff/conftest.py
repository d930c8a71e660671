"""One check of a function under every transformation, for the linear algebra and FFT tests."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import compmathai as cm
from compmathai import autodiff, tree


def assert_trees_close(actual, expected, tolerance=1e-7):
    for a, b in zip(tree.leaves(actual), tree.leaves(expected), strict=True):
        assert (np.shape(a), np.result_type(a)) == (np.shape(b), np.result_type(b))
        assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.max(np.abs(b), initial=1e-3))


def check_transforms(f, x, modules=("numpy",), keeps_float32=True):
    """Check two orders of derivatives, then batched, traced and float32 ones against eager ones."""
    cm.check_grad(f, x, order=2, rtol=1e-5)

    def compute_loss(x):
        y = tree.ravel(f(x))[0]
        return np.sum(np.cos(np.arange(y.size, dtype=np.float32)) * (y * y + y).real)

    def evaluate(x):
        return cm.grad(compute_loss)(x), cm.jvp(f, x, x)

    batch = np.stack([x, 1.1 * x])
    expected = tree.map(lambda *rows: np.stack(rows), *map(evaluate, batch))
    get_row = lambda index: tree.map(lambda y: y[index], expected)
    assert_trees_close(get_row(0)[1][0], f(x))
    assert_trees_close(autodiff.vmap(evaluate)(batch), expected)
    program = cm.trace(evaluate, x)
    assert_trees_close(program(batch[1]), get_row(1))
    imports = re.findall(r"^\s*(?:import|from) (\w+)", program.source, re.MULTILINE)
    assert set(imports) <= {
        *modules,
        "base64",
        "contextlib",
        "functools",
        "math",
        "warnings",
        "zlib",
    }
    scope = {}
    exec(program.source, scope)
    assert_trees_close(scope["evaluate"](batch[1]), get_row(1))

    def sum_losses(batch):
        return autodiff.scan(lambda total, x: (total + compute_loss(x), None), 0.0, batch)[0]

    assert_trees_close(cm.trace(cm.grad(sum_losses), batch[::-1])(batch), expected[0])
    if keeps_float32:
        to_single = lambda y: y.astype({"f": "f", "c": "F"}.get(y.dtype.kind, y.dtype))
        assert_trees_close(evaluate(to_single(x)), tree.map(to_single, get_row(0)), 2e-3)


@pytest.fixture(name="check_transforms")
def get_transform_check():
    return check_transforms
