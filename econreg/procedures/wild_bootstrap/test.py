"""The wild cluster bootstrap test of one coefficient or combination, and its result."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from econreg.errors import EconregError, check_choice, check_count, check_number, printable
from econreg.inference.estimates import Estimates
from econreg.inference.hypotheses import read_hypotheses
from econreg.inference.regression import Regression
from econreg.inference.sandwich import stata_factor
from econreg.procedures.wild_bootstrap.draws import Draws, cluster_sums
from econreg.sample.layout import Layout
from econreg.typing import Floats

#: The default first.
KINDS = ("WCR31", "WCR11")

#: The draws are kept for the interval, and this many take 400 MB.
MOST_DRAWS = 10_000_000


@dataclass(frozen=True, repr=False, eq=False)
class WildBootstrapTest:
    """A wild cluster bootstrap test, and the confidence interval that inverts it.

    Attributes
    ----------
    term, value, estimate
        What was tested, its value under the null, and its estimate.
    statistic
        The t ratio, with the CR1 standard error whatever the fit's ``cov_type``.
    pvalue
        The share of draws whose t ratio is at least as far from 0.
    kind, clusters
        ``"WCR31"`` or ``"WCR11"``, and the number of clusters that hold more than singletons.
    notes
        Sentences on what the test takes as given.

    Examples
    --------
    >>> import econreg as er
    >>> panel = er.datasets.load("wagepan")
    >>> fit = er.ols("lwage ~ union + educ", panel, cluster="year").fit()
    >>> test = fit.wild_bootstrap("union", value=0.15)
    >>> test.draws, test.weights, test.enumerated
    (256, 'Rademacher', True)
    """

    term: str
    value: float
    estimate: float
    statistic: float
    pvalue: float
    kind: str
    clusters: int
    notes: tuple[str, ...]
    _draws: Draws
    _se: float

    @property
    def draws(self) -> int:
        """The number of draws made."""
        return self._draws.estimates.shape[1]

    @property
    def weights(self) -> str:
        """The distribution of the clusters' multipliers: ``"Rademacher"`` or ``"Webb"``."""
        return self._draws.weights

    @property
    def enumerated(self) -> bool:
        """Whether every possible draw was made once, so that the seed plays no part."""
        return self._draws.enumerated

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Give the least interval that holds every value which the same draws do not reject.

        Parameters
        ----------
        alpha
            One less its level.

        Returns
        -------
        numpy.ndarray
            The lower and the upper end. They are infinite if the clusters or the draws are too few
            for any p-value to fall to ``alpha``.

        Examples
        --------
        >>> import econreg as er
        >>> panel = er.datasets.load("wagepan")
        >>> fit = er.ols("lwage ~ union + educ", panel, cluster="year").fit()
        >>> fit.wild_bootstrap("union").conf_int().round(2)
        array([0.14, 0.22])
        """
        alpha = check_number("alpha", alpha, 0, 1)
        ratios = [self._draws.farthest_accepted(alpha, side) for side in (1, -1)]
        return self.estimate - self._se * np.array(ratios)

    def __repr__(self) -> str:
        least = max(0.001, 1 / self.draws)
        pvalue = f"p < {least:.3f}" if self.pvalue < least else f"p = {self.pvalue:.3f}"
        low, high = self.conf_int()
        count = f"all {self.draws:,}" if self.enumerated else f"{self.draws:,} random"
        sentences = [
            f"Wild cluster bootstrap of the null that {self.term} = {self.value:g}:",
            f"t = {self.statistic:.3f}, {pvalue}.",
            f"Estimate {self.estimate:.4g}, 95% interval [{low:.4g}, {high:.4g}].",
            f"{self.kind} on {self.clusters:,} clusters, {count} draws of {self.weights} weights.",
        ]
        return textwrap.fill(printable(" ".join([*sentences, *self.notes])), 80)


def check_clusters(layout: Layout) -> None:
    """Refuse a sample that the wild cluster bootstrap cannot resample."""
    layout.require_memory("wild_bootstrap")
    if not layout.clusters:
        raise EconregError(
            "wild_bootstrap needs clusters. Build the model with cluster=. For independent rows, "
            "give each a cluster of its own: cluster=np.arange(len(data))."
        )
    if len(layout.clusters) > 1:
        raise EconregError(
            "wild_bootstrap does not take two-way clusters, because no multipliers keep both kinds "
            "of dependence. Cluster one way, or use the fit's own two-way jackknife interval."
        )


def _read_term(term: Any, names: Sequence[str]) -> tuple[Floats, str]:
    """The weight of each coefficient in ``term``, and its wording."""
    if isinstance(term, str) and term in names:
        return np.array([name == term for name in names], float), term
    if isinstance(term, str):
        rows, constants, labels = read_hypotheses(term, names)
        if len(rows) == 1 and not constants.any():
            return rows[0], labels[0].removesuffix(" = 0")
    raise EconregError(
        f"term must name one coefficient, or one combination such as 'a - b', not {term!r}. Give "
        "its value under the null as value=."
    )


def wild_bootstrap(
    estimates: Estimates, regression: Regression, term: Any, value: float, draws: int, seed: int,
    kind: str, notes: Sequence[str],
) -> WildBootstrapTest:  # fmt: skip
    """Test a combination of ``estimates``, whose weights apply to those of ``regression``."""
    check_choice("kind", kind, KINDS)
    value = check_number("value", value, -np.inf)
    draws, seed = check_count("draws", draws, 1), check_count("seed", seed)
    if draws > MOST_DRAWS:
        raise EconregError(f"draws={draws:,} is too many; the limit is {MOST_DRAWS:,}.")
    row, label = _read_term(term, estimates.names)
    weights = row @ estimates.weights
    if weights[~regression.estimable].any() or not weights.any():
        raise EconregError(
            f"wild_bootstrap cannot test {label}: a column in it was dropped as constant, absorbed "
            "or collinear."
        )
    sums = cluster_sums(regression, regression.contrast @ weights, kind == "WCR31")
    found, estimate = Draws.of(sums, draws, seed), float(row @ estimates.values)
    ratio = (estimate - value) / sums.se
    return WildBootstrapTest(
        term=label,
        value=value,
        estimate=estimate,
        statistic=float(ratio / np.sqrt(stata_factor(regression, clustered=True))),
        pvalue=found.pvalue(ratio),
        kind=kind,
        clusters=len(sums.left),
        notes=tuple(notes),
        _draws=found,
        _se=sums.se,
    )
