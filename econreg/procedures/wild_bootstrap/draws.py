"""The bootstrap's t ratios, as functions of the null value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.inference.regression import Regression
from econreg.procedures.wild_bootstrap.hat_matrix import HatMatrix
from econreg.sample.transform import LinearCombination
from econreg.typing import Floats

#: The values of a cluster's multiplier, which are equally likely. The second are Webb's (2023).
WEIGHTS = {
    "Rademacher": np.array([-1.0, 1.0]),
    "Webb": np.concatenate([-np.sqrt([1.5, 1.0, 0.5]), np.sqrt([0.5, 1.0, 1.5])]),
}

#: Signs give ``2^(G - 1)`` different sizes of t. With fewer clusters than this that is under 100,
#: too few for a test at 1%, so Webb's weights take their place.
FEWEST_FOR_SIGNS = 8

#: t ratios that agree to this many digits are tied: two fewer than the errors are solved to.
TIED = 1e-7

_BATCH = 2**15  # multipliers at a time, so that the scores stay in the processor's cache


class ClusterSums(NamedTuple):
    """What a draw needs of each cluster. The first axis of ``own`` and ``right`` is for e and q.

    With the multipliers ``v``, the estimate is ``own @ v`` and the scores are
    ``own * v - left @ right.T @ v``. ``se`` is the CR0 standard error, in the data's units.
    """

    own: Floats
    left: Floats
    right: Floats
    se: float


def cluster_sums(regression: Regression, contrast: Floats, jackknifed: bool) -> ClusterSums:
    """For the estimate ``contrast' Q'y``; with ``jackknifed`` residuals for WCR31."""
    sample, (cols, coefs) = regression.sample, regression.columns
    whole, length = sample.whole(), float(np.linalg.norm(contrast))
    direction = np.pad(contrast / length, (0, coefs.shape[1] - 1 - len(contrast)))
    both = LinearCombination(cols, np.column_stack([coefs[:, :-1] @ direction, coefs[:, -1]]))
    q, resid = sample.mapping(lambda c: c.combine(both), sample.width(cols))(whole.block).T
    hat = HatMatrix(sample, LinearCombination(cols, coefs[:, :-1]))

    # q_g' (M_gg + q_g q_g')^-1 q_g is 1 just if the estimate does not exist without cluster g.
    q_left_out = hat.left_out(q, direction)
    if hat.sums(q * q_left_out).max() > 1 - 1e-6:
        raise EconregError(
            "The estimate rests on one cluster, as with a single treated one, so the wild "
            "bootstrap cannot tell its effect from that cluster's error. No clustered test can."
        )
    spread = float(np.linalg.norm(hat.sums(q * resid)))
    if not regression.rss or spread**2 <= 1e-16 * regression.rss / sample.nobs:
        raise EconregError(
            "The estimate's scores are 0 in every cluster, as in a perfect fit, so it has no t "
            "ratio for the wild bootstrap to draw."
        )
    resid = resid / spread
    errors = [hat.left_out(resid, direction), q_left_out] if jackknifed else [resid, q]
    left, right = hat.links(q, errors)
    own = np.array([hat.sums(q * u) for u in errors])
    sums = ClusterSums(own, left, np.array(right), spread * length)
    return _in_own_order(sums, hat.sums(q**2), hat.sums(resid**2) / (resid @ resid))


def _in_own_order(sums: ClusterSums, q_shares: Floats, resid_shares: Floats) -> ClusterSums:
    """The clusters in an order that their labels, the rows' order and the units do not affect.

    So a seed gives each cluster the same multipliers however the data are arranged. Clusters that
    the fit reproduces exactly, such as singletons, are dropped: their multipliers change nothing.
    """
    own, left, right, se = sums
    passed_on = np.einsum("jgk,jgk->g", right @ (left.T @ left), right)
    # Turning the outcome's sign turns the scores', so theirs is fixed by their skewness.
    skewness = np.sum(own[0] ** 3 * np.sqrt(q_shares + resid_shares))
    features = np.array([q_shares, resid_shares, own[1], passed_on, own[0] * np.sign(skewness)])
    key = np.sqrt([2, 3, 5, 7, 11]) @ features  # irrational factors, so that unlike clusters differ
    order = np.argsort(key)
    order = order[(q_shares + resid_shares)[order] > 1e-16]
    return ClusterSums(own[:, order], left[order], right[:, order], se)


class Draws(NamedTuple):
    """At the null whose CR0 t ratio is ``t``, each draw's is ``(n0 + n1 t) / sqrt(variance)``.

    ``estimates`` holds ``n0`` and ``n1``, and ``variances`` the coefficients of 1, t and t^2.
    """

    estimates: Floats
    variances: Floats
    weights: str
    enumerated: bool

    @classmethod
    def of(cls, sums: ClusterSums, count: int, seed: int) -> Draws:
        """``count`` random draws, or every possible one if there are no more than that."""
        own, left, right, _ = sums
        size = len(left)
        weights = "Rademacher" if size >= FEWEST_FOR_SIGNS else "Webb"
        values, rng = WEIGHTS[weights], np.random.default_rng(seed)
        if enumerated := len(values) ** size <= count:
            count = len(values) ** size
        estimates, variances = np.empty((2, count)), np.empty((3, count))
        step = max(_BATCH // size, 32)
        for start in range(0, count, step):
            some = slice(start, stop := min(start + step, count))
            if enumerated:
                picks = np.transpose(np.unravel_index(np.arange(start, stop), [len(values)] * size))
            else:
                picks = rng.integers(len(values), size=(stop - start, size))
            v = values.take(picks)
            estimates[:, some] = own @ v.T
            of_e, of_q = (v * own[j] - v @ right[j] @ left.T for j in range(2))
            pairs = (of_e, of_e), (of_e, of_q), (of_q, of_q)
            variances[:, some] = [np.einsum("bg,bg->b", *pair) for pair in pairs]
        variances[1] *= 2
        # Equal multipliers leave scores that do not depend on t; rounding must not make them.
        variances[1:, variances[2] < TIED**2] = 0.0
        return cls(estimates, variances, weights, enumerated)

    def pvalue(self, t: float) -> float:
        """The share of draws whose t ratio is at least as large as ``t``, ties included.

        Random draws are joined by the sample itself, so that their p-value is never 0.
        """
        (n0, n1), (v0, v1, v2) = self.estimates, self.variances
        se = np.sqrt(np.maximum(v0 + t * (v1 + t * v2), 0.0))
        beyond = int(np.count_nonzero(np.abs(n0 + t * n1) + TIED * (1 + abs(t)) >= abs(t) * se))
        return beyond / len(n0) if self.enumerated else (beyond + 1) / (len(n0) + 1)

    def farthest_accepted(self, alpha: float, side: int) -> float:
        """The largest t ratio of this sign whose p-value is above ``alpha``; it may be infinite.

        The p-value need not fall steadily, so the search runs inwards, from 100,000 standard errors
        in steps of 5%. Each later round narrows the end down to a sixteenth.
        """
        ratios = side * np.append(np.geomspace(1e5, 0.01, 320), 0.0)
        if self.pvalue(ratios[0]) > alpha:
            return side * np.inf
        for _ in range(8):
            first = next(i for i, t in enumerate(ratios) if i and self.pvalue(t) > alpha)
            ratios = np.linspace(ratios[first - 1], ratios[first], 17)
        return float(ratios[-1])
