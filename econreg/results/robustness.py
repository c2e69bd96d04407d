"""How strong an omitted confounder must be to overturn an estimate."""

from __future__ import annotations

import textwrap
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number, listing, printable
from econreg.procedures.confounding import (
    Confounding,
    LinearConfounding,
    control_strength,
    times_as_strong,
)
from econreg.report import format as show
from econreg.results.base import Results, uses_data
from econreg.sample.transform import positions
from econreg.saving.sections import Inference
from econreg.typing import Floats, Ints

_COLUMNS = ["benchmark", "k", "r2_treatment", "r2_outcome", "effect", "se", "lower", "upper"]


@dataclass(frozen=True, repr=False)
class Robustness:
    """What an omitted confounder could do to one estimate. It prints as a sentence and a table.

    Attributes
    ----------
    term, outcome
        The treatment and the outcome. For a local effect, ``term`` is the instrument, and every
        figure is of its own effect on the outcome.
    rv
        The robustness value: the share of what the controls leave, of both the treatment and the
        outcome, that a confounder must explain to bring the estimate to 0.
    rv_alpha, alpha
        The share that would make it insignificant at the level ``alpha``.
    bounds
        For a confounder ``k`` times as strong as each ``benchmark``: the most that it explains
        (``r2_treatment``, ``r2_outcome``), and the ``effect``, its ``se`` and its interval from
        ``lower`` to ``upper`` if that confounder works against the estimate.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> found = er.ols("lwage ~ educ + IQ + exper", wages).fit().robustness("educ", "exper")
    >>> found.bounds["effect"].round(3).tolist()
    [0.03, -0.008, -0.073]
    """

    term: str
    outcome: str
    rv: float
    rv_alpha: float
    alpha: float
    bounds: pd.DataFrame
    _confounding: Confounding = field(compare=False)
    _treatment: str

    def at(self, r2_treatment: float, r2_outcome: float) -> pd.DataFrame:
        """The estimate with a confounder of a strength that you choose, working against it.

        Parameters
        ----------
        r2_treatment, r2_outcome
            The confounder's strength, as in ``bounds``.

        Returns
        -------
        pandas.DataFrame
            One row, with the columns of ``bounds`` from ``r2_treatment`` on.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("lwage ~ educ + IQ", er.datasets.load("wage2")).fit()
        >>> fit.robustness("educ").at(0.05, 0.05)["effect"].round(3).tolist()
        [0.028]
        """
        given = {"r2_treatment": r2_treatment, "r2_outcome": r2_outcome}
        a, b = (np.array([check_number(*each, 0, 1, closed=True)]) for each in given.items())
        columns = a, b, *self._confounding.adjusted(a, b, self.alpha)
        return pd.DataFrame(dict(zip(_COLUMNS[2:], columns, strict=True)))

    def plot(self, ax: Any = None) -> Any:
        """Plot the contours of the estimate over a confounder's strengths.

        Parameters
        ----------
        ax
            The axes to draw on. By default, new ones.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("lwage ~ educ + IQ", er.datasets.load("wage2")).fit()
        >>> fit.robustness("educ").plot().get_xlabel()
        "Confounder's partial R² with educ"
        """
        from econreg import plot

        return plot.robustness(self, ax)

    def __repr__(self) -> str:
        level = f"at the {100 * self.alpha:g}% level"
        text = ""
        if self._treatment != self.term:
            text = (
                f"The local effect of {self._treatment} is 0 just where the effect of its "
                f"instrument {self.term} is, and the figures here are of the latter. "
            )
        text += (
            f"To bring the estimate for {self.term} from {show.number(self._confounding.estimate)} "
            f"to 0, an omitted confounder would have to explain {self.rv:.1%} of the residual "
            f"variance of both {self.term} and {self.outcome}. "
        )
        if self.rv_alpha:
            text += f"To make it insignificant {level}, {self.rv_alpha:.1%} would do."
        else:
            text += f"It is not significant {level} even without one."
        text = textwrap.fill(text, 80)
        if len(self.bounds):
            table = self.bounds.to_string(
                index=False, float_format=show.number, formatters={"k": "{:g}".format}
            )
            text += f"\n\nWith a confounder k times as strong as the benchmark:\n{table}"
        return printable(text)


class RobustnessPart(Results):
    """For results whose estimates are effects, if the controls hold every confounder."""

    @abstractmethod
    def _regressors_in_use(self) -> Ints:
        """The columns beside which a benchmark is measured. It may refuse the whole analysis."""

    def _confounded(self, term: str) -> str:
        """The variable whose effect is bounded."""
        return term

    def _confounding(self, term: str) -> Confounding:
        inference = self._record[Inference]
        one, df_resid = inference.estimates.only([term]), int(self.nobs - self._df_fitted)
        ratio = float(one.covariance.residual_ratios(one.weights)[0])
        if not one.bse[0] > 0 or df_resid < 2:
            raise EconregError(f"{term} has no standard error, so its robustness is unknown.")
        return LinearConfounding(
            float(one.values[0]), float(one.bse[0]), float(one.df[0]), ratio, df_resid
        )

    def _benchmark(
        self, name: str, control: Ints, treatment: int, k: Floats
    ) -> tuple[Floats, Floats]:
        """The strengths of confounders that are ``k`` times as strong as a control."""
        strength = control_strength(self._sample, self._regressors_in_use(), treatment, control)
        return times_as_strong(name, *strength, k)

    def _one_term(self, term: str | None) -> str:
        names = tuple(name for name in self._fit.names if name != self._layout.intercept)
        chosen = list(names) if term is None else self._pick(term, names)
        if len(chosen) != 1:
            raise EconregError(f"Name one coefficient in term=, from {listing(chosen) or 'none'}.")
        return chosen[0]

    @uses_data
    def robustness(
        self, term: str | None = None, benchmark: str | Sequence[str] | None = None,
        k: float | Sequence[float] = (1, 2, 3), *, alpha: float = 0.05,
    ) -> Robustness:  # fmt: skip
        """How strong an omitted confounder must be to overturn an estimate.

        Parameters
        ----------
        term
            The coefficient. It may be left out if there is only one.
        benchmark
            A control to compare the confounder with, or a list of them. A factor's or a spline's
            name takes all its columns together.
        k
            How many times as strong as the benchmark the confounder is taken to be.
        alpha
            The level of significance, by this fit's own standard errors.

        Returns
        -------
        Robustness

        References
        ----------
        Cinelli and Hazlett (2020), "Making sense of sensitivity: Extending omitted variable bias",
        *Journal of the Royal Statistical Society, Series B*, doi:10.1111/rssb.12348.

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
        >>> round(fit.robustness().rv, 3)
        0.185
        """
        self._regressors_in_use()
        layout, term, alpha = self._layout, self._one_term(term), check_number("alpha", alpha, 0, 1)
        multiples = np.array([check_number("Each k", each) for each in np.ravel(k).tolist()])
        confounding, place = self._confounding(term), {n: c for c, n in enumerate(layout.names)}
        confounded = self._confounded(term)
        rows: list[tuple[Any, ...]] = []
        for name in [] if benchmark is None else np.ravel(benchmark).tolist():
            columns = self._pick(name, layout.names)
            if term in columns or confounded in columns:
                role = "treatment" if term in columns else "instrument"
                raise EconregError(f"The benchmark must be a control, and {name} is the {role}.")
            control = positions([place[column] for column in columns])
            a, b = self._benchmark(name, control, place[term], multiples)
            adjusted = confounding.adjusted(a, b, alpha)
            rows += [(name, *row) for row in zip(multiples, a, b, *adjusted, strict=True)]
        rv, rv_alpha = (float(confounding.robustness_value(level)) for level in (None, alpha))
        bounds = pd.DataFrame(rows, columns=_COLUMNS)
        return Robustness(confounded, layout.endog, rv, rv_alpha, alpha, bounds, confounding, term)
