import numpy as np
import pytest
from scipy.signal import lfilter

from compmathai import numerics

# R-hat and the bulk, tail and mean ESS of make_draws(kind), by ArviZ 1.4.0 (tail: 5% and 95%).
ARVIZ_VALUES = {
    "correlated": [1.0032707, 681.76207, 1282.4865, 681.11674],
    "constant chain": [1.5251977, 1757.4901, 1568.775, 1718.6954],
    "wide chain": [1.1576489, 2073.3911, 33.216801, 2081.1195],
    "shifted Cauchy": [1.0571785, 47.682902, 1855.5241, 2020.8594],
    "ties": [1.0002485, 2019.692, 2030.3337, 2019.7852],
    "antithetic": [1.001212, 4867.9293, 1984.5849, 4876.8438],
}


def make_draws(kind):
    rng = np.random.default_rng(0)
    draws = lfilter([1], [1, -0.5 if kind == "correlated" else 0], rng.normal(size=(4, 501)))
    match kind:
        case "constant chain":
            draws[0] = 0.2
        case "wide chain":
            draws[0] *= 3
        case "shifted Cauchy":
            draws = draws / rng.normal(size=draws.shape) + [[2], [0], [0], [0]]
        case "ties":
            draws = draws.round()
        case "antithetic":
            draws = lfilter([1], [1, 0.4], draws)
    return draws


def compute_diagnostics(draws):
    sizes = [numerics.effective_size(draws, method) for method in ("bulk", "tail", "mean")]
    return np.concatenate([numerics.r_hat(draws), *sizes])


@pytest.mark.parametrize("kind", ARVIZ_VALUES)
def test_diagnostics_match_arviz(kind):
    assert compute_diagnostics(make_draws(kind)) == pytest.approx(ARVIZ_VALUES[kind], rel=1e-6)


@pytest.mark.parametrize("kind", ["constant chain", "wide chain", "shifted Cauchy"])
def test_r_hat_detects_one_different_chain(kind):
    assert numerics.r_hat(make_draws(kind)) > 1.05


def test_binary_draws_have_finite_diagnostics(rng):
    draws = rng.permutation(np.arange(4000) % 2).reshape(4, -1)
    assert compute_diagnostics(draws) == pytest.approx([1, 4000, 4000, 4000], rel=0.2)


def test_diagnostics_are_invariant(unit_change):
    actual = compute_diagnostics(unit_change.apply(make_draws("correlated")))
    assert actual == pytest.approx(ARVIZ_VALUES["correlated"], rel=0.01)


def test_rank_diagnostics_ignore_one_extreme_value(with_extreme_value):
    actual = compute_diagnostics(with_extreme_value(make_draws("correlated")))
    assert actual[:3] == pytest.approx(ARVIZ_VALUES["correlated"][:3], rel=0.05)
