import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import compmathai as cm
from compmathai.numerics import Standardizer


@pytest.fixture
def table(rng):
    """Columns: Gaussian, heavy-tailed counts, Cauchy, binary, constant, negative log-normal."""
    n = 2000
    counts = rng.poisson(rng.lognormal(1, 2, n))
    columns = rng.normal(size=n), counts, rng.standard_cauchy(n), rng.random(n) < 0.1
    return np.column_stack([*columns, np.full(n, 0.3), -rng.lognormal(0, 2, n)])


def test_light_tailed_columns_get_their_mean_and_standard_deviation(rng):
    X = np.c_[rng.normal(5, 3, 500), rng.exponential(size=500), rng.random(500) < 0.01]
    standardizer = Standardizer.fit(X, compress=True)
    assert_allclose(standardizer.apply(X), stats.zscore(X), atol=1e-12)
    assert_allclose(standardizer.apply(pd.DataFrame(X)), stats.zscore(X), atol=1e-12)


def test_result_is_invariant_to_units(table, unit_change):
    table[7, 0] = 1e5
    converted = unit_change.apply(table)
    actual = Standardizer.fit(converted, compress=True).apply(converted)
    expected = Standardizer.fit(table, compress=True).apply(table)
    assert_allclose(actual, expected, atol=unit_change.tolerance)


@pytest.mark.parametrize("value", [-1e9, 1e6, 1e300])
@pytest.mark.parametrize("outliers", ["clip", "ignore"])
def test_one_extreme_value_does_not_change_the_rest(rng, with_extreme_value, outliers, value):
    x = rng.normal(size=1000)
    corrupted = with_extreme_value(x, value)
    z = Standardizer.fit(corrupted, outliers=outliers, compress=True).apply(corrupted)
    assert_allclose(z[:-1], stats.zscore(x)[:-1], atol=0.08)
    assert (abs(z[-1]) < 7) == (outliers == "clip")


def test_outliers_can_be_kept(rng, with_extreme_value):
    x = with_extreme_value(rng.normal(size=1000))
    assert_allclose(Standardizer.fit(x, outliers="keep").apply(x), stats.zscore(x))


def test_heavy_tails_are_compressed_invertibly(table):
    standardizer = Standardizer.fit(table, compress=True)
    Z = standardizer.apply(table)
    assert [column for column, _, _ in standardizer.heavy_tails] == [1, 2, 5]
    assert abs(Z).max() < 7
    assert stats.iqr(Z[:, [1, 2, 5]], axis=0).min() > 0.8
    assert_allclose(standardizer.invert(Z), table, atol=1e-9)


def test_maps_can_be_differentiated(table):
    X = table[:, :3].copy()
    X[-1, 0] = 1e9
    standardizer, points = Standardizer.fit(X, compress=True), X[:5]
    derivative = np.exp(standardizer.compute_log_derivative(points))
    assert_allclose(cm.grad(lambda X: standardizer.apply(X).sum())(points), derivative)
    gradient = cm.grad(lambda Z: standardizer.invert(Z).sum())(standardizer.apply(points))
    assert_allclose(gradient, 1 / derivative)


def test_sparse_scaling_does_not_inflate_a_rare_category(rng):
    X = np.c_[rng.normal(50, 9, 40_000), np.arange(40_000) == 0, np.full(40_000, 0.1)]
    Z = Standardizer.fit(X, sparse=True).apply(X, np.float32)
    assert Z.dtype == np.float32
    assert_allclose([Z[:, 0].std(), Z[:, 1].max(), Z[:, 2].max()], [1, 1, 0], rtol=1e-4)


def test_rounding_errors_are_not_amplified(rng):
    x = rng.standard_normal(100)
    scale = Standardizer.fit(np.c_[(x + 0.3) - x, 1e12 + x]).scale
    assert_allclose(scale, [0, x.std()], rtol=1e-3)


def test_integer_weights_equal_repeated_rows(rng):
    X, weights = rng.normal(size=(20, 2)), rng.integers(1, 5, 20)
    expected = Standardizer.fit(X.repeat(weights, axis=0)).apply(X)
    assert_allclose(Standardizer.fit(X, weights=weights).apply(X), expected)


def test_a_vector_gives_a_map_for_any_shape():
    standardizer = Standardizer.fit([1, 3])
    assert standardizer.apply(5) == 3
    assert_array_equal(standardizer.apply(np.ones((2, 3, 4)), np.float32), -np.ones((2, 3, 4)))


def test_equality_is_by_value(table):
    standardizer = Standardizer.fit(table, compress=True)
    assert {standardizer} == {pickle.loads(pickle.dumps(standardizer))}
    assert standardizer != Standardizer.fit(table + 1, compress=True)
