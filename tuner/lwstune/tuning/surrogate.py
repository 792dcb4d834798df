"""A Gaussian process that learns which features matter, one gradient step for each measurement."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.tuning.features import Floats

# OpenBLAS hands larger jobs to its threads, which costs many times the job when cores are busy.
_SERIAL_PRODUCT, _SERIAL_SOLVE = 2**18, 48
# Variances, beside the Matern's 1. Slow configs get more noise: they are timed less well, and one cliff says little
# about the configs around it.
_LINEAR, _OFFSET, _NOISE, _SLOWEST_NOISE = 0.22, 1.0, 0.016, 0.15
# The learning rate of the weights' logarithms, and the deviation of their prior.
_RATE, _SPREAD = 0.1, 0.7
# The variance of the scores is estimated as if this many more had a variance of 1.
_PRIOR_SCORES = 4


def _product(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """`left @ right`, in slices that BLAS runs on the calling thread."""
    step = max(_SERIAL_PRODUCT // max(right.size, 1), 1)
    out = np.empty((len(left), right.shape[1]), left.dtype)
    for start in range(0, len(left), step):
        np.matmul(left[start : start + step], right, out=out[start : start + step])
    return out


def _whitener(covariance: Floats) -> Floats:
    """The inverse of the Cholesky factor, by blocks that LAPACK runs on the calling thread."""
    if len(covariance) <= _SERIAL_SOLVE:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)))
    half = len(covariance) // 2
    out = np.zeros_like(covariance)
    out[:half, :half] = top = _whitener(covariance[:half, :half])
    side = _product(covariance[half:, :half], top.T)
    out[half:, half:] = bottom = _whitener(covariance[half:, half:] - _product(side, side.T))
    out[half:, :half] = -_product(bottom, _product(side, top))
    return out


def _kernel(left: NDArray[Any], right: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Matern 3/2 plus a linear trend between scaled features, and the Matern's decay."""
    inner = _product(left, right.T)
    distance = -2 * inner
    distance += np.einsum("ij,ij->i", left, left)[:, None]
    distance += np.einsum("ij,ij->i", right, right)
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.exp(-distance)
    distance += 1
    distance *= decay
    inner *= _LINEAR
    distance += inner
    distance += _OFFSET
    return distance, decay


class Surrogate:
    def __init__(self, feature_count: int) -> None:
        # Logarithms of each feature's weight and, last, of the noise, relative to their starting values.
        self._logs = np.zeros(feature_count + 1)

    def fit(self, features: Floats, scores: Floats, steps: int) -> None:
        """Takes the fastest config first."""
        slowness = _SLOWEST_NOISE * np.linspace(0, 1, len(scores)) ** 2
        for _ in range(steps):
            self._scale = math.sqrt(3) * np.exp(self._logs[:-1] / 2)
            self._noise = _NOISE * math.exp(self._logs[-1])
            self._known = features * self._scale
            covariance, decay = _kernel(self._known, self._known)
            self._whiten = _whitener(covariance + np.diag(self._noise + slowness))
            self._white = self._whiten @ scores
            self._variance = float((self._white @ self._white + _PRIOR_SCORES) / (len(scores) + _PRIOR_SCORES))
            self._climb(decay)

    def _climb(self, decay: Floats) -> None:
        """Moves the weights towards those that explain the scores best."""
        alpha = self._white @ self._whiten
        slope = np.outer(alpha, alpha / self._variance) - _product(self._whiten.T, self._whiten)
        near = slope * decay
        known = self._known
        weights = 0.5 * (known * _product(near + _LINEAR * slope, known)).sum(axis=0)
        weights -= 0.5 * near.sum(axis=1) @ known**2
        gradient = np.append(weights, 0.5 * self._noise * np.trace(slope))
        gradient -= (self._logs - self._logs.mean() / 2) / _SPREAD**2
        self._logs = np.clip(self._logs + _RATE * np.clip(gradient, -1, 1), -5, 5)

    def predict(self, features: Floats) -> Belief:
        scaled = (features * self._scale).astype(np.float32)
        covariance = _kernel(scaled, self._known.astype(np.float32))[0]
        explained = _product(covariance, self._whiten.T.astype(np.float32))
        return Belief(scaled, explained, np.einsum("ij,j->i", explained, self._white), self._variance, self._noise)


class Belief:
    """The predicted score of some candidates, and how unsure it is."""

    def __init__(
        self, scaled: NDArray[np.float32], explained: NDArray[np.float32], mean: Floats, variance: float, noise: float
    ) -> None:
        self.mean = mean
        self._scaled, self._explained, self._variance, self._noise = scaled, explained, variance, noise
        prior = 1 + _OFFSET + _LINEAR * np.einsum("ij,ij->i", scaled, scaled)
        self._open = prior - np.einsum("ij,ij->i", explained, explained)

    def deviation(self) -> Floats:
        return np.asarray(np.sqrt(self._variance * np.maximum(self._open, 1e-6)))

    def expect(self, index: int) -> None:
        """Takes away the doubt that measuring this candidate will settle, so that a batch spreads out."""
        shared = _kernel(self._scaled, self._scaled[index : index + 1])[0][:, 0]
        shared -= np.einsum("ij,j->i", self._explained, self._explained[index])
        shared /= math.sqrt(max(self._open[index], 0) + self._noise)
        self._explained = np.column_stack([self._explained, shared])
        self._open -= shared**2
