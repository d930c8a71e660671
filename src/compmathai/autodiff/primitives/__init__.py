"""The primitives, and the overloads that express NumPy's functions in them.

A name that ends in ``_p`` is a primitive. Importing a module registers its overloads.
"""

from compmathai.autodiff.primitives import (
    assembly,
    creation,
    determinants,
    einsum,
    elementwise,
    fft,
    indexing,
    linalg,
    matrix_norms,
    norms,
    orthogonal,
    piecewise,
    polynomials,
    products,
    reductions,
    shapes,
    signals,
    sorting,
    special,
    spectra,
    statistics,
)

__all__ = [
    "assembly",
    "creation",
    "determinants",
    "einsum",
    "elementwise",
    "fft",
    "indexing",
    "linalg",
    "matrix_norms",
    "norms",
    "orthogonal",
    "piecewise",
    "polynomials",
    "products",
    "reductions",
    "shapes",
    "signals",
    "sorting",
    "special",
    "spectra",
    "statistics",
]
