"""A Gaussian process that learns which features matter, and takes in one more measurement cheaply."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.search.candidates import Rows
from lwstune.search.features import Description, Floats, Singles

# OpenBLAS hands larger jobs to its threads, which costs many times the job when cores are busy.
_SERIAL_PRODUCT, _SERIAL_SOLVE = 2**18, 48
# Variances, beside the Matern's 1. A stronger trend would send the search to the corners of the space.
_LINEAR, _OFFSET, _NOISE = 0.07, 1.5, 0.07
# The learning rate of the weights' logarithms, and the deviation of their prior.
_RATE, _SPREAD = 0.16, 0.85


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


def _matern(squared: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Matern 3/2 of squared distances, which it overwrites, and its decay."""
    distance = np.sqrt(np.abs(squared, out=squared), out=squared)
    decay = np.exp(-distance)
    distance += 1
    distance *= decay
    return distance, decay


class Surrogate:
    """The covariance of two configs is a Matern of their distance, a linear trend, their effects and an offset."""

    def __init__(self) -> None:
        # Logarithms of each feature's weight and, last, of the noise, relative to their starting values.
        self._logs = np.zeros(0)

    def fit(self, known: Description, scores: Floats, noises: Floats, steps: int) -> None:
        """Takes gradient steps towards the weights that explain the scores best. `noises` add to the common noise."""
        if not len(self._logs):
            self._logs = np.zeros(len(known.place) + 1)
        effects = known.effects.astype(np.float64)
        fixed = _product(effects.T, effects) + np.diag(noises) + _OFFSET
        for step in range(steps + 1):
            self._scale = math.sqrt(3) * np.exp(self._logs[:-1, None] / 2)
            self._noise = _NOISE * math.exp(self._logs[-1])
            place = (known.place * self._scale).T
            inner = _product(place, place.T)
            covariance, decay = _matern(inner.diagonal() + inner.diagonal()[:, None] - 2 * inner)
            covariance += _LINEAR * inner + fixed
            covariance.flat[:: len(scores) + 1] += self._noise
            self._whiten = _whitener(covariance)
            if step < steps:
                self._climb(place, scores, decay)

    def _climb(self, place: Floats, scores: Floats, decay: Floats) -> None:
        white = self._whiten @ scores
        alpha = white @ self._whiten
        slope = np.outer(alpha, alpha) - _product(self._whiten.T, self._whiten)
        near = slope * decay
        weights = (place * _product(near + _LINEAR * slope, place)).sum(axis=0) - near.sum(axis=1) @ place**2
        gradient = np.append(weights, self._noise * np.trace(slope)) / 2 - self._logs / _SPREAD**2
        self._logs += _RATE * gradient.clip(-1, 1)

    def believe(self, pool: Description, known: Rows, room: int) -> Belief:
        """`known` gives the place in `pool` of each fitted config; `room` more can be added or expected."""
        place = pool.place * self._scale.astype(np.float32)
        return Belief(place, pool.effects, known, self._whiten, self._noise, room)


class Belief:
    """Predicts the scores of a pool of configs. The weights stay fixed, so one more config costs one more row."""

    def __init__(self, place: Singles, effects: Singles, known: Rows, whiten: Floats, noise: float, room: int) -> None:
        self._place, self._noise = place, noise
        self._squares = np.einsum("ij,ij->j", place, place)
        self._linear = np.vstack([math.sqrt(_LINEAR) * place, effects])
        # A config is met twice: when it is expected, and when it is added.
        self._covariances: dict[int, Singles] = {}
        self._known = self._rows = count = len(known)
        self._whiten = np.zeros((count + room, count + room))
        self._whiten[:count, :count] = whiten
        # The pool's covariance with the whitened scores: first those that are known, then those expected.
        self._explained = np.empty((count + room, place.shape[1]), np.float32)
        self._explained[:count] = explained = _product(self._covariance(known).T, whiten.T.astype(np.float32)).T
        prior = 1 + _OFFSET + np.einsum("ij,ij->j", self._linear, self._linear)
        self._doubt = self._known_doubt = prior - np.einsum("ij,ij->j", explained, explained)

    def _covariance(self, indices: Rows | slice) -> Singles:
        squared = _product(-2 * self._place[:, indices].T, self._place)
        squared += self._squares
        squared += self._squares[indices, None]
        covariance = _matern(squared)[0]
        covariance += _product(self._linear[:, indices].T, self._linear)
        covariance += _OFFSET
        return covariance

    def expect(self, index: int, noise: float = 0) -> float:
        """Takes away the doubt that measuring this config will settle, so that a batch spreads out."""
        earlier = self._explained[: self._rows]
        deviation = math.sqrt(max(self._doubt[index], 0) + self._noise + noise)
        if index not in self._covariances:
            self._covariances[index] = self._covariance(slice(index, index + 1))[0]
        shared = self._covariances[index] - np.einsum("i,ij->j", earlier[:, index], earlier)
        shared /= deviation
        self._explained[self._rows] = shared
        self._rows += 1
        self._doubt = self._doubt - shared * shared
        return deviation

    def add(self, index: int, noise: float) -> None:
        """Makes room for this config's score, after the others, and forgets what was expected."""
        at = self._rows = self._known
        self._doubt = self._known_doubt
        deviation = self.expect(index, noise)
        self._whiten[at, :at] = self._explained[:at, index] @ self._whiten[:at, :at] / -deviation
        self._whiten[at, at] = 1 / deviation
        self._known, self._known_doubt = at + 1, self._doubt

    def predict(self, scores: Floats) -> tuple[Singles, Singles]:
        """The mean and the deviation of each config's score, given those of the known ones."""
        white = self._whiten[: self._known, : self._known] @ scores
        mean = np.einsum("i,ij->j", white.astype(np.float32), self._explained[: self._known])
        return mean, np.sqrt(np.maximum(self._doubt, 1e-5))
