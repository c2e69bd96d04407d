"""The kinds of covariance that ``cov_type`` names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError, check_choice, check_count
from econreg.inference.foreign_names import clustering, covariance_advice
from econreg.sample.layout import Layout

COV_TYPES = (
    *("jackknife", "nonrobust", "HAC"),
    *(f"{kind}{number}" for kind in ("HC", "CR") for number in range(4)),
)

#: The power of the inverse of ``I - H`` by which each kind corrects the residuals.
POWERS = {"jackknife": 1.0, "HC2": 0.5, "CR2": 0.5, "HC3": 1.0, "CR3": 1.0}

_HAC_HABITS = {
    **dict.fromkeys(("lag", "lags", "nlags", "maxlag", "bandwidth"), "Write it as 'maxlags'."),
    **dict.fromkeys(("time", "groups"), "Build the model with time=, which names the periods."),
    **dict.fromkeys(("kernel", "weights_func"), "Leave it out: the kernel is always Bartlett's."),
    "adjust": "Write it as 'use_correction'.",
}


class CovType(NamedTuple):
    """A checked choice of covariance. Without ``use_t`` its reference is the normal."""

    name: str
    maxlags: int = 0
    use_correction: bool = False
    use_t: bool = True

    @classmethod
    def read(cls, layout: Layout, name: Any, options: Any = None, use_t: Any = None) -> CovType:
        name = "jackknife" if name is None else name
        if not (isinstance(name, str) and name in COV_TYPES):
            if advice := covariance_advice(name, options, bool(layout.clusters)):
                raise EconregError(f"cov_type={name!r} is not one of econreg's names. {advice}")
            check_choice("cov_type", name, COV_TYPES)
        if isinstance(options, Mapping) and "groups" in options and name != "HAC":
            kind = name if name.startswith("CR") else "CR1"
            raise EconregError(f"cov_kwds takes no groups. {clustering(options['groups'], kind)}")
        if name.startswith("CR") and not layout.clusters:
            raise EconregError(
                f"cov_type={name!r} needs clusters. Build the model with cluster=, or use "
                f"'HC{name[2]}'."
            )
        if options and (name != "HAC" or not isinstance(options, Mapping)):
            raise EconregError(
                "cov_kwds is a dict, and only for cov_type='HAC'. Clusters go in the model's "
                "cluster= argument."
            )
        if name != "HAC":
            return cls(name).using_t(use_t)
        if not layout.periods:
            remedy = "With Dask, build the model with time= naming a column of periods."
            layout.require_memory("Without periods to sum by, cov_type='HAC'", remedy)
        options = dict(options or {})
        for key in options:
            if key in _HAC_HABITS:
                raise EconregError(f"cov_kwds has no key {key!r}. {_HAC_HABITS[key]}")
            check_choice("cov_kwds key", key, ("maxlags", "use_correction"))
        periods = layout.periods or layout.nobs
        usual = int(4 * (periods / 100) ** (2 / 9))  # the rule of thumb that statsmodels also uses
        lags = check_count("maxlags", options.get("maxlags", usual))
        if lags >= periods:
            raise EconregError(f"maxlags={lags} must be below the number of periods, {periods}.")
        return cls(name, lags, bool(options.get("use_correction", False))).using_t(use_t)

    def using_t(self, use_t: Any) -> CovType:
        """The same errors with the t or the normal as their reference; ``None`` changes nothing."""
        if not isinstance(use_t, bool | np.bool_ | None):
            raise EconregError(f"use_t must be True or False, not {use_t!r}.")
        return self if use_t is None else self._replace(use_t=bool(use_t))

    def describe(self) -> str:
        """Its name in a table, with any lags."""
        if self.name != "HAC":
            return self.name
        return f"HAC, {self.maxlags} {'lag' if self.maxlags == 1 else 'lags'}"

    @property
    def power(self) -> float:
        """The power of the correction for leverage; 0 for none."""
        return POWERS.get(self.name, 0.0)

    @property
    def adjusted(self) -> bool:
        """Whether the variance is rescaled to be unbiased under equal, independent errors."""
        return self.name == "jackknife"

    @property
    def own_df(self) -> bool:
        """Whether each estimate has degrees of freedom of its own."""
        return self.name in ("jackknife", "HC2", "CR2")

    @property
    def lags(self) -> int | None:
        """How far errors are taken to be correlated in time, if they are."""
        return self.maxlags if self.name == "HAC" else None

    def clustered(self, layout: Layout) -> bool:
        """Whether the units are clusters. The HC kinds ignore a model's clusters."""
        return self.name.startswith("CR") or (self.adjusted and bool(layout.clusters))
