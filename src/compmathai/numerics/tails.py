"""Detect outliers and heavy tails in the columns of a table, from order statistics."""

from collections.abc import Iterator

import numpy as np

from compmathai.inputs import Array

OUTLIER_DISTANCE = 50  # in median absolute deviations: over 30 standard deviations of a Gaussian
OUTLIER_INFLATION = 10  # outliers are reported only if they multiply the standard deviation by this
HEAVY_TAIL_RATIO = 10  # central 98% range over interquartile range; a Gaussian's is 3.4


def find_outlier_limits(table: Array) -> Iterator[tuple[int, float, float]]:
    """Yield ``(column, low, high)`` for each column whose variance a few outliers dominate.

    A limit is two standard deviations beyond the inliers, so that clipped outliers remain
    distinguishable from them. On a side with no outliers it is infinite.

    Examples
    --------
    >>> list(find_outlier_limits(np.array([[0.0, 0], [0, 1], [2, 2], [2, 3], [-999, 4]])))
    [(0, -2.0, inf)]
    """
    sample = np.vstack([table[:: 1 + len(table) // 1024], table.min(axis=0), table.max(axis=0)])
    for index, entries in enumerate(sample.T):
        # Among distinct values a missing-value code counts once, however often it occurs, and so
        # does the zero of a sparse column.
        values = np.unique(entries).astype(float)
        if len(values) < 3:
            continue
        median = values[len(values) // 2]
        distances = np.sort(abs(values - median))
        radius = OUTLIER_DISTANCE * distances[len(values) // 2]
        if not 0 < np.count_nonzero(distances > radius) <= max(2, len(values) // 20):
            continue  # no outliers, or so many that they are part of the distribution
        offsets = table[:, index].astype(float) - median
        inliers = offsets[abs(offsets) <= radius]
        if np.count_nonzero(inliers != np.median(inliers)) < len(table) / 50:
            continue  # the inliers are almost constant, as in a pixel near the border of an image
        # Dividing by the largest magnitude prevents overflow in the squares.
        inlier_std = radius * (inliers / radius).std()
        if distances[-1] * (offsets / distances[-1]).std() > OUTLIER_INFLATION * inlier_std:
            low = inliers.min() - 2 * inlier_std if offsets.min() < -radius else -np.inf
            high = inliers.max() + 2 * inlier_std if offsets.max() > radius else np.inf
            yield index, float(median + low), float(median + high)


def find_heavy_tails(table: Array) -> Iterator[tuple[int, float, float]]:
    """Yield ``(column, center, width)`` for each heavy-tailed column.

    ``arcsinh((x - center) / width)`` has light tails. For a column with one heavy tail, such as
    counts over several orders of magnitude, ``center`` is at the other end, and the map is nearly
    a logarithm. Up to 1% of the entries on each side, and at least one, have no influence.

    Examples
    --------
    >>> list(find_heavy_tails(np.c_[np.arange(21), 2 ** np.arange(21)]))
    [(1, 2.0, 2.0)]
    """
    for index, column in enumerate(table[:: 1 + len(table) // 4096].T):
        values = np.sort(column).astype(float)
        median, trim = values[len(values) // 2], 1 + len(values) // 100
        untied = values[values != median]  # so that a zero-inflated column has distinct quartiles
        if len(untied) < 16:
            continue
        low, high = values[trim], values[-1 - trim]
        quartile_range = untied[-1 - len(untied) // 4] - untied[len(untied) // 4]
        # Irrational thresholds: integer data never tie with them, so rounding cannot decide.
        if not 0 < np.hypot(HEAVY_TAIL_RATIO, 0.1) * quartile_range < high - low:
            continue
        if high - median > np.pi * (median - low):
            center, quantile = low, 0.1
        elif median - low > np.pi * (high - median):
            center, quantile = high, 0.1
        else:
            center, quantile = median, 0.5
        width = np.quantile(abs(values[values != center] - center), quantile, method="lower")
        yield index, float(center), float(width)
