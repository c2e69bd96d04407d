"""Noticing that data which was too large to copy has been changed in place."""

from __future__ import annotations

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.solvers.moments import Moments
from econreg.typing import Floats


class MutationGuard:
    """A matrix that the user can still write to, and what it held when the model was built.

    Results compute much of what they report when it is first asked for. So each call from the
    user takes the matrix's signature again, once: the sum of each column with a random weight on
    each row, which an edit changes and so does a shuffle. ``owner`` is the pandas object that holds
    the matrix: while it lives, copy-on-write sends the user's changes elsewhere.
    """

    def __init__(self, matrix: Floats, owner: object) -> None:
        self.matrix, self.owner, self.moments = matrix, owner, Moments.of(matrix)
        self._weights = self._signature = np.empty(0)
        self._call: object = None

    def start(self) -> MutationGuard:
        """Take the signature, now that the matrix is known to be the design's."""
        draws = np.random.default_rng(0).uniform(-1, 1, len(self.matrix))
        self._weights = draws + np.sign(draws)  # none is near 0, where an edit would not count
        self._signature = self._sign()
        return self

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "owner": None, "_call": None}

    def _sign(self) -> Floats:
        def some(rows: slice) -> Floats:
            with np.errstate(all="ignore"):
                return self._weights[rows] @ self.matrix[rows]

        spans = parallel.spans(len(self.matrix), 300_000 // (self.matrix.shape[1] + 1))
        return np.sum(parallel.run(some, spans), axis=0)

    def _same(self) -> bool:
        # The sums may be split among the threads in another way, so they agree only to rounding.
        n, moments = len(self.matrix), self.moments
        size = np.sqrt(moments.squares / n) + np.abs(moments.mean)
        with np.errstate(invalid="ignore"):
            steady = np.abs(self._sign() - self._signature) <= 1e-14 * n * size
        return bool((steady | ~np.isfinite(size)).all())  # too large a column has its own refusal

    def check(self) -> None:
        call = parallel.current_call()
        if (call is None or call is not self._call) and not self._same():
            raise EconregError(
                "The data was changed in place after the model was built. Large arrays are not "
                "copied: build the model again, or give it a copy."
            )
        self._call = call
