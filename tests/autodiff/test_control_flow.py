"""``scan`` and ``checkpoint`` against Python loops, under every transformation."""

import functools
import itertools
import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import compmathai as cm
from compmathai import tree


def run_python_loop(step, init, xs=None, length=None, reverse=False):
    length = len(tree.leaves(xs)[0]) if length is None else length
    carry, outputs = init, []
    for index in range(length)[:: -1 if reverse else 1]:
        carry, y = step(carry, tree.map(lambda x: x[index], xs))  # noqa: B023
        outputs.append(y)
    return carry, tree.map(lambda *ys: np.stack(ys), *outputs[:: -1 if reverse else 1])


def sum_sines(result):
    return sum(np.sum(np.sin(x) * (1 + np.arange(np.size(x)).reshape(np.shape(x))))
               for x in tree.leaves(result))  # fmt: skip


def run_with_closure(scan, w):
    step = lambda c, x: (np.sin(c * w[0] + x), c * w[1])
    return scan(step, w[2], w[1] * np.linspace(0, 1, 7))


def run_in_reverse(scan, w):
    step = lambda c, x: (np.tanh(c + x * c[0]), c @ x)
    return scan(step, w, np.arange(15.0).reshape(5, 3) * w / 9, reverse=True)


def run_on_trees(scan, w):
    def step(c, x):
        carry = {"a": c["b"] * x[0], "b": np.cos(c["a"]) + x[1], "count": c["count"] + 1}
        return carry, (c["a"], None, {"constant": 2.0})

    return scan(step, {"a": 0, "b": w[0], "count": 0}, (np.tile(w, 2), np.arange(6)))


def run_nested(scan, w):
    run_inner = lambda c, x: scan(lambda d, _: (np.sin(d * x + w[0]), d), c, length=4)
    return scan(run_inner, w[1], np.tile(w, 2)[:5])


def run_with_in_place_carry(scan, w):
    def step(c, index):
        c[index] += np.sin(c[index - 1] * w[0] + w[1])
        c *= w[2]
        return c, c.copy()

    return scan(step, np.zeros(4, like=w), np.array([1, 2, 3, 1, 0]))


def run_with_swapped_carry(scan, w):
    return scan(lambda c, _: ((c[1], c[0], c[2]), c[0] * c[2]), (w, np.ones(3), w**2), length=5)


def run_with_branch(scan, w):
    step = lambda c, x: (c * w[0] if x < 2 else np.sin(c + math.sqrt(x)), c)
    return scan(step, w[1], np.arange(6.0))


def run_with_growing_carry(scan, w):
    return scan(lambda c, x: (np.concatenate([c, c[-1:] * x]), c[-1]), w, np.tile(w, 2))


def run_with_random_generator(scan, w):
    rng = np.random.default_rng(0)
    return scan(lambda c, _: (c * w[0] + rng.normal(), c), w[1], length=10)


def run_with_iterator(scan, w):
    counter = itertools.count()
    return scan(lambda c, _: (np.sin(c + next(counter)), c), w, length=5)


def run_one_step(scan, w):
    return scan(lambda c, x: (c * x, c + x), w, w[:1])


LOOPS = [value for name, value in globals().items() if name.startswith("run_")][1:]
W = np.array([0.7, -0.4, 0.9])
TRANSFORMS = {
    "value": lambda f: f(W),
    "grad": lambda f: cm.grad(f)(W),
    "jvp": lambda f: cm.jvp(f, W, W[::-1]),
    "hessian": lambda f: cm.hessian(f)(W),
    "grad_of_grad": lambda f: cm.grad(lambda w: cm.grad(f)(w) @ W)(W),
    "vmap_of_grad": lambda f: cm.vmap(cm.grad(f))(np.stack([W, -W])),
    "traced_grad": lambda f: cm.trace(cm.value_and_grad(f), W + 1)(W),
}


@pytest.mark.parametrize("option", ["compiled", "checkpoint"])
@pytest.mark.parametrize("run", LOOPS)
def test_scan_equals_python_loop(run, option):
    scan = functools.partial(cm.scan, **{option: True})
    for name, transform in TRANSFORMS.items():
        actual = transform(lambda w: sum_sines(run(scan, w)))
        expected = transform(lambda w: sum_sines(run(run_python_loop, w)))
        assert_allclose(tree.ravel(actual)[0], tree.ravel(expected)[0], 1e-9, 1e-11, err_msg=name)


def test_side_effects_occur_once_per_iteration_and_keep_traced_values():
    def compute_total(w):
        terms = []
        cm.scan(lambda c, _: (terms.append(c) or c * w, None), w, length=4)
        return sum(terms)

    assert cm.trace(cm.grad(compute_total), 1.0)(2.0) == 1 + 2 * 2 + 3 * 4 + 4 * 8


def test_empty_loop_returns_init_and_empty_outputs():
    run = lambda w: cm.scan(lambda c, x: (c * x, np.outer(c, c)), w, np.zeros(0))
    for carry, ys in (run(W), cm.trace(run, W)(W)):
        assert (carry.tolist(), ys.shape) == (W.tolist(), (0, 3, 3))
    assert_allclose(cm.grad(lambda w: run(w)[0].sum())(W), 1)


def test_traced_loop_has_the_same_source_size_at_any_length():
    def count_lines(length):
        run = lambda w: cm.scan(lambda c, _: (np.sin(c * w), None), 1.0, length=length)[0]
        return cm.trace(cm.grad(run), 1.0).source.count("\n")

    assert count_lines(10) == count_lines(10**6)


def test_init_is_not_modified_and_float32_is_kept():
    def step(c, x):
        c += x
        return c, None

    init, xs = np.zeros(2, np.float32), np.ones((3, 2), np.float32)
    run = lambda init: cm.scan(step, init, xs)[0]
    for carry in (run(init), cm.trace(run, init)(init)):
        assert (carry.dtype, carry.tolist(), init.tolist()) == (np.float32, [3, 3], [0, 0])


@pytest.mark.parametrize("is_traced", [False, True])
def test_checkpoint_memory_grows_as_the_square_root(is_traced):
    def measure_peak(length):
        step = lambda c, _: (np.sin(c), None)
        gradient = cm.grad(lambda x: cm.scan(step, x, length=length, checkpoint=True)[0].sum())
        x = np.ones(2000)
        gradient = cm.trace(gradient, x) if is_traced else gradient
        tracemalloc.start()
        gradient(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert measure_peak(1600) < 4.5 * measure_peak(100)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_checkpoint_equals_plain_function(name):
    def compute_loss(wrap, w):
        block = wrap(lambda x, count, scale=1.0: {"y": np.sin(x * w[0]) ** count * scale})
        return np.sum(block(block(w, 2)["y"], 3, scale=w[1])["y"])

    actual = TRANSFORMS[name](functools.partial(compute_loss, cm.checkpoint))
    expected = TRANSFORMS[name](functools.partial(compute_loss, lambda f: f))
    assert_allclose(tree.ravel(actual)[0], tree.ravel(expected)[0], 1e-10)


@pytest.mark.parametrize(
    ("step", "xs", "length", "message"),
    [
        (lambda c, x: c, None, 3, "pair"),
        (lambda c, x: (c, x), None, None, "length=None"),
        (lambda c, x: (c, x), (np.ones(2), np.ones(3)), None, "one size"),
        (lambda c, x: (c, np.ones(1000)), None, 10**9, "GiB"),
    ],
)
def test_invalid_arguments(step, xs, length, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cm.scan(step, 0.0, xs, length)
