"""Finds altered copies of one original: re-encoded, resized, flipped, noised or rescaled.

A reader reduces each sample to a signature that such changes hardly move. Two samples are copies if their signatures
are near, and far nearer than to any other sample's. Samples that merely look alike, such as walks of one gait or tiles
of open water, shade into one another, and have no such gap.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.intp]  # (pairs, 2), the lower number first

NEIGHBOURS = 24  # and so the most copies of one original that are found
SEARCHED_DIMENSIONS = 12
AT_ONCE = 2**22  # numbers


@dataclass(frozen=True)
class Signatures:
    values: NDArray[np.float32]  # (samples, size), and zero for a sample with no features
    limit: float  # the greatest distance between copies
    views: NDArray[np.intp] | None = None  # (views, size): a flip moves each entry; from 1, and negative for a new sign
    gap: float = 2.0  # how many times further off all other samples must be
    keeps_class: bool = False  # whether the strata are classes, which a copy shares with its original
    reveals_data: bool = False  # then it is never saved

    def viewed(self, rows: Any) -> NDArray[np.float32]:
        """(rows, views, size)"""
        if self.views is None:
            return np.asarray(self.values[rows][:, None])
        return np.asarray(self.values[rows][:, np.abs(self.views) - 1] * np.sign(self.views).astype(np.float32))


def near_copies(signatures: Signatures, rows: NDArray[np.intp], strata: NDArray[Any]) -> Pairs:
    """Among `rows`, of which none is an exact copy of another. `strata` has each sample's class, or the like."""
    rows = rows[signatures.values[rows].any(axis=1)]
    if len(rows) < 3:
        return np.zeros((0, 2), dtype=np.intp)
    limit = min(signatures.limit, _usual_distance(signatures, rows, strata[rows]) / signatures.gap)
    neighbours = rows[_candidates(signatures, rows)]
    distances = _distances(signatures, rows, neighbours)
    distances[neighbours == rows[:, None]] = np.inf
    order = distances.argsort(axis=1)[:, :-1]
    neighbours, distances = np.take_along_axis(neighbours, order, axis=1), np.take_along_axis(distances, order, axis=1)
    before_a_gap = (distances[:, :-1] < limit) & (distances[:, 1:] > signatures.gap * distances[:, :-1])
    row, place = np.nonzero(np.logical_or.accumulate(before_a_gap[:, ::-1], axis=1)[:, ::-1])
    pairs = np.sort(np.column_stack([rows[row], neighbours[row, place]]), axis=1)
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    is_kept = counts == 2  # each must find the other
    if signatures.keeps_class:
        is_kept &= strata[pairs[:, 0]] == strata[pairs[:, 1]]
    return np.compress(is_kept, pairs, axis=0)


@lru_cache(maxsize=64)
def cosines(count: int, length: int) -> NDArray[np.float32]:
    """(count, length): the first waves of the DCT. Resizing a signal keeps its sums, and flipping changes signs."""
    waves = np.cos(np.pi * np.arange(count)[:, None] * (np.arange(length) + 0.5) / length) / length
    return np.asarray(waves * (np.arange(count) < length)[:, None], dtype=np.float32)


def unit(values: NDArray[Any], faintest: float) -> NDArray[np.float32]:
    """Flat and of length 1; or zero, if it is no longer than `faintest`."""
    length = np.linalg.norm(values)
    return np.asarray(values.ravel() / length if length > faintest else np.zeros(values.size), dtype=np.float32)


def packed(signature: NDArray[np.float32]) -> str:
    """As text, for a cache's index."""
    return base64.b64encode(signature.astype(np.float16).tobytes()).decode()


def unpacked(texts: Sequence[str]) -> NDArray[np.float32]:
    return np.array([np.frombuffer(base64.b64decode(text), np.float16) for text in texts], dtype=np.float32)


def _candidates(signatures: Signatures, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each row's rough neighbours, by the main axes of a form that no flip changes. A copy is too near to be missed."""
    from scipy.spatial import KDTree

    keys = signatures.values[rows]
    if signatures.views is not None:
        keys = reduce(np.add, (np.abs(keys[:, np.abs(view) - 1]) for view in signatures.views))
    few = keys[:: 1 + len(keys) // 500]
    keys = keys @ np.linalg.svd(few - few.mean(axis=0), full_matrices=False)[2][:SEARCHED_DIMENSIONS].T
    return np.asarray(KDTree(keys).query(keys, k=min(len(keys), NEIGHBOURS + 2), eps=1, workers=-1)[1])


def _distances(signatures: Signatures, rows: NDArray[np.intp], others: NDArray[np.intp]) -> NDArray[np.float64]:
    """From each row to its own `others`, in the view in which they are nearest."""
    step, parts = 1 + AT_ONCE // (others.shape[1] * signatures.values.shape[1]), []
    for first in range(0, len(rows), step):
        own = signatures.viewed(rows[first : first + step]).astype(np.float64)
        theirs = signatures.values[others[first : first + step]].astype(np.float64)
        products = (own @ theirs.transpose(0, 2, 1)).max(axis=1)
        parts.append((own[:, 0] ** 2).sum(axis=1)[:, None] + np.einsum("rod,rod->ro", theirs, theirs) - 2 * products)
    return np.asarray(np.sqrt(np.concatenate(parts).clip(min=1e-12)))


def _usual_distance(signatures: Signatures, rows: NDArray[np.intp], strata: NDArray[Any]) -> float:
    """Between two samples of one class. Where each class is one tight cluster, a cluster is not a set of copies."""
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), strata))
    starts = np.flatnonzero(strata[order][:-1] == strata[order][1:])
    starts = starts[:: 1 + len(starts) // 1000]
    if len(starts) < 8:
        return np.inf
    return float(np.median(_distances(signatures, rows[order[starts]], rows[order[starts + 1], None])))
