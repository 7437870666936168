"""Prints kernels-tests/gamma_gradient.json: rows of (shape, log Y, d log Y / d shape) from mpmath."""

import json

import mpmath
from scipy.special import gammaincinv

mpmath.mp.dps = 40
SHAPES = [0.1, 0.22, 0.5, 0.9, 1.0, 1.4, 2.0, 3.7, 6.0, 10.0]
QUANTILES = [1e-6, 0.01, 0.2, 0.45, 0.6, 0.8, 0.95, 0.999, 0.999999]


def log_gradient(shape, log_y):
    """-(dP/da) / (Y pdf(Y)), by numerical differentiation at high precision."""
    y = mpmath.exp(log_y)
    slope = mpmath.diff(lambda a: mpmath.gammainc(a, 0, y, regularized=True), shape)
    return float(-slope / mpmath.exp(shape * mpmath.mpf(log_y) - y - mpmath.loggamma(shape)))


if __name__ == "__main__":
    points = [(a, round(float(mpmath.log(gammaincinv(a, q))), 3)) for a in SHAPES for q in QUANTILES]
    print("[" + ",\n".join(json.dumps([a, log_y, log_gradient(a, log_y)]) for a, log_y in points) + "]")
