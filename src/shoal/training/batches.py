"""Which samples each training step sees."""

from math import ceil

import numpy as np

from shoal.data.samples import Indices


class Batches:
    """The rows of each step. Every epoch shuffles them anew, and its last batch wraps round to be full."""

    def __init__(self, rows: Indices, size: int, seed: int = 0) -> None:
        self.rows, self.size, self.seed = rows, size, seed
        self.per_epoch = ceil(len(rows) / size)
        self._epoch, self._order = -1, rows

    def __getitem__(self, step: int) -> Indices:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.seed, epoch, 1]).permutation(self.rows)
        return self._order.take(np.arange(place * self.size, (place + 1) * self.size), mode="wrap")
