import numpy as np
import pytest
from numpy import fft
from numpy.testing import assert_allclose

import compmathai as cm

REAL, IMAGINARY = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
ONE_AXIS = [{}, {"n": 7, "axis": 1, "norm": "ortho"}, {"n": 2, "axis": 0, "norm": "forward"}]
MANY_AXES = [{}, {"s": (6, 3), "axes": (2, 0), "norm": "forward"}, {"s": (-1, 7), "axes": (0, 1)}]
SHIFTS = [{}, {"axes": 0}, {"axes": (1, -1)}]


@pytest.mark.parametrize("name", [name for name in fft.__all__ if "freq" not in name])
def test_values_and_derivatives(name):
    is_real = name.startswith(("rfft", "ihfft"))
    cases = SHIFTS if "shift" in name else MANY_AXES if name[-1] in "2n" else ONE_AXIS
    for options in cases:
        f = lambda x, options=options: getattr(fft, name)(x, **options)
        for x in [REAL] if is_real else [REAL, REAL + 1j * IMAGINARY]:
            assert_allclose(cm.jvp(f, x, x)[0], f(x), atol=1e-12, strict=True)
            assert cm.check_grad(f, x) < 1e-6


def test_spectral_step_under_every_transform(check_transforms):
    def step(u):
        filtered = fft.irfft2(fft.fftshift(fft.rfft2(u**2), 0), (4, 5))
        return fft.ifft(fft.fft(filtered, 6) ** 2)

    check_transforms(step, REAL[0])


def test_gradient_of_power_follows_parseval():
    assert_allclose(cm.grad(lambda x: np.sum(abs(fft.fftn(x)) ** 2))(REAL), 2 * REAL.size * REAL)
