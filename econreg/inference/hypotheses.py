"""Linear hypotheses, and the results of tests."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import special

from econreg.errors import EconregError, listing, nearest, printable
from econreg.inference.covariance import Covariance, Joint
from econreg.inference.inversion import Inversion, intervals, pvalues
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats


def t_statistics(estimates: Floats, bse: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return estimates / bse


def t_critical(alpha: float | Floats, df: Floats) -> Floats:
    return -np.where(np.isinf(df), special.ndtri(alpha / 2), special.stdtrit(df, alpha / 2))


def statistic_letter(df: Any) -> str:
    """``"z"`` if the reference of these statistics is the normal, or else ``"t"``."""
    return "z" if np.isinf(df).any() else "t"


@dataclass(frozen=True, repr=False)
class TestResult:
    """A test: ``statistic``, ``pvalue`` and ``df``. Where it is undefined, ``reason`` says why.

    ``df`` counts the restrictions. An F test also has ``df_denom``.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ols("price ~ sqrft + bdrms", er.datasets.load("hprice1")).fit()
    >>> test = fit.f_test("sqrft = 0, bdrms = 0")
    >>> test.df, test.pvalue < 0.001
    (2, True)
    """

    __test__ = False  # not a test case, whatever its name suggests to pytest

    name: str
    null: str
    statistic: float
    pvalue: float
    df: int
    distribution: str = "chi2"
    df_denom: float | None = None
    reason: str | None = None
    wald: float = np.nan

    def as_chi2(self) -> TestResult:
        """Refer the Wald statistic itself to its large-sample distribution.

        Returns
        -------
        TestResult
            A chi-squared test with ``df`` degrees of freedom.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("price ~ sqrft + bdrms", er.datasets.load("hprice1")).fit()
        >>> fit.f_test("sqrft = 0, bdrms = 0").as_chi2().distribution
        'chi2'
        """
        pvalue = float(special.chdtrc(self.df, self.wald))
        return TestResult("Wald test", self.null, self.wald, pvalue, self.df, reason=self.reason)

    @property
    def fvalue(self) -> float:
        return self.statistic

    @property
    def df_num(self) -> int:
        return self.df

    @property
    def verdict(self) -> str:
        """The statistic and p-value, or why there are none."""
        if self.reason is not None:
            return f"undefined, because {self.reason}"
        df = f"{self.df}" if self.df_denom is None else f"{self.df}, {round(self.df_denom, 1):g}"
        pvalue = "p < 0.001" if self.pvalue < 0.001 else f"p = {self.pvalue:.3f}"
        return f"{self.distribution}({df}) = {self.statistic:.3f}, {pvalue}"

    def __repr__(self) -> str:
        text = f"{self.name} of the null that {self.null}: {self.verdict}."
        return textwrap.fill(printable(text), 80)


@dataclass(frozen=True, repr=False)
class Contrasts:
    """t tests of linear combinations: ``effect``, ``sd``, ``statistic``, ``pvalue`` and ``df``.

    With one hypothesis, the last three are numbers; with several, arrays.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ols("price ~ sqrft + bdrms", er.datasets.load("hprice1")).fit()
    >>> fit.t_test("100*sqrft = bdrms").effect.round(1)
    array([-2.4])
    """

    labels: tuple[str, ...]
    effect: Floats
    sd: Floats
    null: Floats
    each_df: Floats
    inversions: tuple[Inversion | None, ...] = ()

    @property
    def statistic(self) -> Any:
        return t_statistics(self.effect - self.null, self.sd).squeeze()[()]

    tvalue = statistic

    @property
    def df(self) -> Any:
        return self.each_df.squeeze()[()]

    df_denom = df

    @property
    def pvalue(self) -> Any:
        found = pvalues(self.effect, self.sd, self.each_df, self.inversions, self.null)
        return found.squeeze()[()]

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Give a confidence interval for each combination.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        numpy.ndarray
            A row for each hypothesis, with the lower and the upper end.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("price ~ sqrft + bdrms", er.datasets.load("hprice1")).fit()
        >>> fit.t_test("sqrft = 0").conf_int().round(2)
        array([[0.08, 0.17]])
        """
        critical = t_critical(alpha, self.each_df)
        return intervals(self.effect, self.sd, self.each_df, self.inversions, critical)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the tests as a frame, with the column names of statsmodels.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            Each hypothesis's estimate, standard error, statistic, p-value and interval.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("price ~ sqrft + bdrms", er.datasets.load("hprice1")).fit()
        >>> fit.t_test("sqrft = 0, bdrms = 0").summary_frame().shape
        (2, 6)
        """
        values = [self.effect, self.sd, self.statistic, self.pvalue, *self.conf_int(alpha).T]
        t = statistic_letter(self.each_df)
        names = ["coef", "std err", t, f"P>|{t}|", "Conf. Int. Low", "Conf. Int. Upp."]
        return pd.DataFrame(dict(zip(names, values, strict=True)), index=list(self.labels))

    def __repr__(self) -> str:
        lines, t = [], statistic_letter(self.each_df)
        for row, df in zip(self.summary_frame().itertuples(), self.each_df, strict=True):
            name = t if t == "z" else f"t({round(df, 1):g})"
            lines.append(
                f"{t} test of the null that {row[0]}: estimate {row[1]:.4g}, standard error "
                f"{row[2]:.4g}, {name} = {row[3]:.3f}, p = {row[4]:.3g}."
            )
        return "\n".join(textwrap.fill(printable(line), 80) for line in lines)


def _respelled(given: Any, names: Sequence[str]) -> Any:
    """Hypotheses with each ``b:a`` written as the coefficient ``a:b`` is, and spaced as it is."""
    if isinstance(given, list | tuple) and all(isinstance(each, str) for each in given):
        return [_respelled(each, names) for each in given]
    if not isinstance(given, str):
        return given
    tight = "".join(given.split())
    for name in names:
        if "(" in name and (letters := "".join(name.split())) in tight:  # lag(x,2) for lag(x, 2)
            for typed in set(re.findall(r"\s*".join(map(re.escape, letters)), given)) - {*names}:
                given = given.replace(typed, name)
        factors = name.split(":")
        if 1 < len(factors) <= 5 and all(factor in given for factor in factors):
            for other in {":".join(order) for order in permutations(factors)}.difference(names):
                pattern = rf"(?<![\w.:]){re.escape(other)}(?![\w.:\[])"
                given = re.sub(pattern, name.replace("\\", r"\\"), given)
    return given


def read_hypotheses(given: Any, names: Sequence[str]) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The matrix, the values and the wording of constraints, given as statsmodels takes them."""
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(_respelled(given, names))
    except (patsy.PatsyError, ValueError, TypeError) as error:
        text = " ".join(map(str, given)) if isinstance(given, Mapping) else given
        text = text if isinstance(text, str) else ""
        for name in sorted(names, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.]){re.escape(name)}(?![\w.])", " ", text)
        unknown = re.findall(r"(?<![\w.])[^\W\d][\w.]*", text)
        cause = (
            f"{unknown[0]!r} is not a coefficient of this fit.{nearest(unknown[0], names)}"
            if unknown
            else f"Write it as in 'a = 0, b - 2*c = 1', or as a matrix with {len(names)} columns."
        )
        raise EconregError(
            f"The hypothesis cannot be read. {cause} The coefficients are {listing(names, 10)}."
        ) from error
    weights, values = np.asarray(constraint.coefs, float), constraint.constants[:, 0]
    if not (np.isfinite(weights).all() and np.isfinite(values).all()):
        raise EconregError("The hypothesis cannot be read. Its numbers must all be finite.")

    def wording(row: Floats, value: float) -> str:
        terms = (
            f"{row[j]:+g} ".replace("+1 ", "+").replace("-1 ", "-") + names[j]
            for j in np.flatnonzero(row).tolist()
        )
        left = " ".join(f"{term[0]} {term[1:]}" for term in terms).removeprefix("+ ")
        return f"{left} = {value + 0.0:g}"

    return weights, values, tuple(map(wording, weights, values))


def check_independent(rows: Floats) -> None:
    """Refuse constraints of which one follows from the others, whatever the coefficients' units."""
    for axis in (1, 0):
        rows = rows * reciprocal(np.abs(rows).max(axis=axis, keepdims=True))
    if np.linalg.matrix_rank(rows) < len(rows):
        raise EconregError("The hypotheses repeat or contradict each other. Drop one of them.")


def wald(covariance: Covariance, weights: Floats, gaps: Floats, name: str, null: str) -> TestResult:
    """The F test of combinations of estimates that lie ``gaps`` from their null values."""
    if not len(weights):
        return TestResult(name, null, np.nan, np.nan, 0, "F", reason="there is nothing to test")
    return joint_test(covariance.joint(weights), gaps, name, null)


def joint_test(joint: Joint, gaps: Floats, name: str, null: str) -> TestResult:
    """`wald`, given what the covariance says of the combinations."""
    q, (turn, covs, df, wishart) = len(gaps), joint

    def undefined(reason: str) -> TestResult:
        return TestResult(name, null, np.nan, np.nan, q, "F", reason=reason)

    denominator = df - (q - 1) if wishart else df
    if not covs:
        return undefined("a coefficient in it has no standard error")
    covs = [cov for cov in covs if (v := np.linalg.eigvalsh(cov))[0] > 1e-12 * v[-1]]
    if not covs or denominator <= 0:
        return undefined("the errors leave too little variation to test so many restrictions")
    gap = turn @ gaps
    size = float(min(gap @ np.linalg.solve(cov, gap) for cov in covs))
    if np.isinf(df):
        statistic, pvalue = size / q, float(special.chdtrc(q, size))
    else:
        statistic = float(size / q * denominator / df)
        pvalue = float(special.fdtrc(q, denominator, statistic))
    return TestResult(name, null, statistic, pvalue, q, "F", float(denominator), wald=size)
