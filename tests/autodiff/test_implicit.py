import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import compmathai as cm
from compmathai.autodiff import (
    TracingError,
    find_root,
    fixed_point,
    linear_solve,
    sparse_solve,
    vmap,
)
from compmathai.numerics import conjugate_gradients

POINT = np.array([0.7, 1.3, 2.1])
MATRIX = np.array([[4.0, 1, 0], [-1, 3, 2], [0.5, 0, 5]])
SYMMETRIC = MATRIX + MATRIX.T
INDICES = [0, 1, 2, 0, 2, 2], [0, 1, 2, 1, 0, 2]


def solve_with_scipy(matvec, b):
    operator = scipy.sparse.linalg.LinearOperator((b.size, b.size), matvec, dtype=b.dtype)
    return scipy.sparse.linalg.gmres(operator, b, rtol=1e-13)[0]


def compute_residual(x, p):
    return x**3 + p * x + 0.3 * np.roll(x, 1) - p[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda p: find_root(compute_residual, p, p),
        lambda p: find_root(lambda z: z**3 + 0.1 * z.conjugate() - p[0] - 1j * p[1], p[0] + 0j),
        lambda p: fixed_point(lambda x: {"a": np.cos(x["a"]) / (1 + p[2])}, {"a": p[0]}),
        lambda p: linear_solve(lambda v: (2 + 1j * p) * v + np.roll(v, 1), p**2),
    ],
)
def test_default_solvers_under_every_transform(f, check_transforms):
    check_transforms(f, POINT)


def test_conjugate_gradients_under_every_transform(check_transforms):
    def solve(p):
        matvec = lambda v: SYMMETRIC @ v + p * v
        return conjugate_gradients(matvec, p**2, preconditioner=lambda r: r / (8 + p), tol=1e-13).x

    check_transforms(solve, POINT, keeps_float32=False)


@pytest.mark.parametrize("factor", [1, 1 + 1j])
def test_sparse_solve_under_every_transform(factor, check_transforms):
    solve = lambda p: sparse_solve((factor * np.concatenate([p + 3, p]), INDICES), p**2)
    check_transforms(solve, POINT, modules=("numpy", "scipy"))


@pytest.mark.parametrize(
    "solve",
    [
        lambda b: sparse_solve(scipy.sparse.csr_array(SYMMETRIC), b),
        lambda b: linear_solve(SYMMETRIC, b, solver=solve_with_scipy),
        lambda b: linear_solve(scipy.sparse.linalg.aslinearoperator(SYMMETRIC), b),
        lambda b: linear_solve(scipy.sparse.csr_array(SYMMETRIC).dot, b, symmetric=True),
        lambda b: conjugate_gradients(scipy.sparse.dia_array(SYMMETRIC), b).x,
        lambda b: conjugate_gradients(scipy.sparse.csr_array(SYMMETRIC).dot, b).x,
        lambda b: conjugate_gradients(SYMMETRIC.tolist(), [b[0], b[1], b[2]]).x,
    ],
)
def test_jacobian_of_solution_is_inverse(solve):
    inverse = np.linalg.inv(SYMMETRIC)
    assert_allclose(solve(POINT), inverse @ POINT)
    assert_allclose(cm.jacobian(solve)(POINT), inverse)
    assert_allclose(cm.trace(cm.jacobian(solve), 2 * POINT)(POINT), inverse)
    assert_allclose(cm.jvp(solve, POINT, np.ones(3))[1], inverse.sum(1))


def test_conjugate_gradients_matches_dense_solve_to_second_order():
    actual = cm.hessian(lambda A: conjugate_gradients(A, POINT, tol=1e-12).x[0])(SYMMETRIC)
    expected = cm.hessian(lambda A: np.linalg.solve(A, POINT)[0])(SYMMETRIC)
    assert_allclose(actual, expected, atol=1e-12)


def test_user_linear_solver_gets_transposed_system():
    solve = lambda A: linear_solve(A, POINT, solver=solve_with_scipy)
    assert cm.check_grad(solve, MATRIX, order=2) < 1e-6


@pytest.mark.parametrize(
    "compute_root",
    [
        lambda p: find_root(lambda x: x**3 - p, 1.0),
        lambda p: find_root(lambda x: x**3 - p if x > 1.5 else 2.25 * x - p, 1.0),
        lambda p: find_root(lambda x, p: x**3 - p, 1, p, solver=scipy.optimize.fsolve),
        lambda p: find_root(
            lambda x: x**3 - p, 1, solver=lambda f, _: scipy.optimize.brentq(f, 0, 9)
        ),
        lambda p: fixed_point(lambda x: np.sqrt(p / x), 1.0, solver=scipy.optimize.fixed_point),
        lambda p: fixed_point(lambda x: p / x**2, 1.5),  # the iteration diverges
    ],
)
def test_cube_root_to_third_order(compute_root):
    for expected in (2, 1 / 12, -1 / 144, 5 / 3456):
        assert compute_root(8.0) == pytest.approx(expected)
        compute_root = cm.grad(compute_root)


def test_user_solver_in_traced_batch():
    compute_root = lambda p: find_root(lambda x: x**3 - p, 1.0, solver=scipy.optimize.fsolve)
    program = cm.trace(vmap(cm.grad(compute_root)), np.array([2.0, 3.0]))
    assert_allclose(program(np.array([1.0, 8.0])), [1 / 3, 1 / 12])


def test_fixed_point_is_the_stable_one():
    assert fixed_point(lambda x: 2.5 * x * (1 - x), 1e-12) == pytest.approx(0.6)


def test_root_is_invariant_to_units(unit_change):
    target = unit_change.apply(np.array([0.3, 2.0]))
    f = lambda x: np.arctan((x - target) / unit_change.scale)  # undamped Newton diverges
    root = find_root(f, unit_change.apply(np.full(2, 10.0)))
    assert_allclose(unit_change.invert(root), [0.3, 2], atol=unit_change.tolerance)


def test_roots_at_zero_and_of_mixed_scales():
    assert abs(find_root(lambda x: (x + 0.1) + 0.2 - 0.3, 0.0)) < 1e-15
    assert abs(find_root(lambda x: x**3, 1.0)) < 1e-15
    scales = np.array([1e9, 1e-9])
    assert_allclose(find_root(lambda x: (x / scales) ** 2 - 2, [1e9, 1e-8]), 2**0.5 * scales)


def test_large_system_does_not_form_jacobian(rng):
    b, weights = rng.normal(size=(2, 20_000))
    g = lambda x, b: 0.5 * np.tanh(np.roll(x, 1)) + b
    gradient = cm.grad(lambda b: weights @ fixed_point(g, np.zeros(b.size), b))
    tracemalloc.start()
    adjoint = gradient(b)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100 * 2**20
    slopes = 0.5 / np.cosh(fixed_point(g, b, b)) ** 2
    assert_allclose(adjoint - slopes * np.roll(adjoint, -1), weights, atol=1e-10)


def test_gmres_solves_complex_system(rng):
    b, matvec = rng.normal(size=(40, 30)), lambda v: (2 + 1j) * v + np.roll(v, 1, axis=0)
    assert_allclose(matvec(linear_solve(matvec, b)), b, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_root(lambda x: x**2 + 1, 0.7), "did not converge"),
        (lambda: find_root(lambda x: np.exp(-x), 0.0), "did not converge"),
        (lambda: find_root(lambda x: x + np.sign(x), 0.3), "did not converge|cannot invert"),
        (lambda: find_root(lambda x: x**2 - 1, 0.0), "cannot invert the Jacobian"),
        (lambda: find_root(lambda x: x - 1, 0.5, solver=lambda f, x0: x0), "did not converge"),
        (lambda: find_root(np.sum, [1.0, 2.0]), "one number for each unknown"),
        (lambda: fixed_point(lambda x: x + 1, 0.0), "cannot invert"),
        (lambda: linear_solve(MATRIX, POINT, solver=lambda matvec, b: b), "did not converge"),
        (lambda: linear_solve(lambda v: v - np.roll(v, 1), np.arange(1001) % 7), "(?i)singular"),
        (lambda: linear_solve(np.sum, POINT), "shape of b"),
        (lambda: sparse_solve(scipy.sparse.csr_array(np.ones((3, 3))), POINT), "singular"),
        (lambda: sparse_solve(scipy.sparse.eye_array(2), POINT), r"shape \(3, 3\)"),
    ],
)
def test_failure_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_unavailable_derivatives_raise():
    with pytest.raises(TracingError, match="tol=0"):
        cm.grad(lambda b: conjugate_gradients(SYMMETRIC, b, tol=0, max_steps=1).x[0])(POINT)
    with pytest.raises(TracingError, match="transpose of A"):
        cm.grad(
            lambda b: linear_solve(scipy.sparse.csr_array(MATRIX).dot, b, solver=solve_with_scipy)[
                0
            ]
        )(POINT)
