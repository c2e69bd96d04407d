"""What to cite for one fit, and a paragraph that states its settings.

Only plain state is read, so that a result loaded without its data can be cited too.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from econreg.errors import EconregError, listing, printable
from econreg.procedures.treatment.controls import AMPLE_ROWS, MOST_BIAS, RIDGE
from econreg.procedures.treatment.effect import Rest
from econreg.procedures.treatment.methods import CrossFit
from econreg.procedures.treatment.selection import Roles
from econreg.procedures.treatment.selection_ridge_iv import STRONG, WEAK, with_few_kept
from econreg.report.format import series
from econreg.report.latex_escape import escape
from econreg.report.plain import spelled
from econreg.report.references import REFERENCES, Reference
from econreg.tuning.rules import CV, IC, Bound, LeaveOneOut, Plugin, Theory

#: Each estimator's name and what it minimizes, under the key of its reference.
_ESTIMATORS = {
    "lasso": ("the lasso", "RSS/n + λ‖b‖₁"),
    "sqrt_lasso": ("the square-root lasso", "√(RSS/n) + λ‖b‖₁"),
    "ridge": ("ridge regression", "RSS/n + λ‖b‖²"),
    "elastic_net": ("the elastic net", "RSS/n + λ‖b‖₁ + λ₂‖b‖²"),
    "lava": ("lava", "RSS/n + λ‖δ‖₁ + λ₂‖ρ‖² over b = δ + ρ"),
    "lp": ("bridge regression", "RSS/n + λ Σ|b|^p"),
    "shrinkage": ("uniform shrinkage", ""),
    "pcr": ("principal component regression", ""),
}
_LOADINGS = {
    "robust": "heteroskedasticity-robust",
    "cluster": "cluster-robust",
    "serial": "autocorrelation-robust",
}
_RIDGE = (
    f"keeps the other controls, scaled to a mean square of 1, under a ridge penalty of {RIDGE:g} "
    f"times the number of candidates, or less where its bias could pass {MOST_BIAS:g} standard "
    "errors"
)
_OURS = "These constants are econreg's own, chosen by simulation."


@dataclass(frozen=True, repr=False)
class Citation:
    """A methods paragraph and the works that it cites. Printing it shows both.

    Attributes
    ----------
    methods
        One paragraph with the fit's settings and author-year citations.
    references
        The package, and then the works in the order that the paragraph cites them.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> citation = cite(er.ridge("price ~ lotsize + sqrft", homes).fit(lam=1))
    >>> citation.references[1].short
    'Hoerl and Kennard (1970)'
    """

    methods: str
    references: tuple[Reference, ...]

    @property
    def bibtex(self) -> str:
        """The references, as the text of a ``.bib`` file."""
        return "\n\n".join(reference.bibtex for reference in self.references) + "\n"

    def as_latex(self) -> str:
        """Return the paragraph with its symbols and names escaped for LaTeX."""
        return escape(self.methods) + "\n"

    def __repr__(self) -> str:
        methods = printable(spelled(self.methods))
        return f"{textwrap.fill(methods, 80, break_on_hyphens=False)}\n\n{self.bibtex}"


def cite(result: Any) -> Citation:
    """Describe a fit's methods, with references to the package and to just those methods.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> "tibshirani1996" in cite(er.lasso("price ~ lotsize + sqrft", homes).fit()).bibtex
    True
    """
    if not (hasattr(result, "params") and hasattr(result, "_layout")):
        raise EconregError(f"cite takes a fitted result of econreg, not {type(result).__name__}.")
    # A double lasso's last regression is a step of that method.
    writer = _Writer(getattr(result, "_parent", None) or result)
    methods = " ".join(writer.sentences())
    return Citation(methods, tuple(writer.cited))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class _Writer:
    """Works are recorded as the text names them, so that text and list cannot disagree."""

    def __init__(self, result: Any) -> None:
        self.result, self.layout, self.roles = result, result._layout, Roles.of(result._layout)
        self.cited = {REFERENCES["econreg"]: None}

    def work(self, key: str) -> str:
        self.cited[REFERENCES[key]] = None
        return REFERENCES[key].short

    def aside(self, *keys: str) -> str:
        works = (self.work(key).replace("(", "").replace(")", "") for key in keys)
        return f"({'; '.join(works)})"

    def names(self, cols: Any) -> str:
        names = [self.layout.names[col] for col in cols]
        return series(names) if len(names) <= 6 else listing(names)

    def sentences(self) -> Iterator[str]:
        result = self.result
        if hasattr(result, "method"):
            yield from self.treatment()
        elif getattr(result, "_estimator", None) in _ESTIMATORS:
            yield from self.penalized()
        else:
            yield self.least_squares()
        yield from self.sample()
        if hasattr(result, "cov_type"):
            yield self.covariance(result._kind)
            if not result.use_t:
                yield "Tests and intervals use the normal distribution."
        of = " of the reduced form" * self.roles.instrumented
        yield (
            f"The specification tests{of} are econreg's cross-fitted score forms of RESET "
            f"{self.aside('reset')} and of the link test {self.aside('link_test')}, averaged over "
            "random splits of the sample, not the original statistics."
        )
        yield f"Computations use the Python package econreg {self.aside('econreg')}."

    def least_squares(self) -> str:
        how = "weighted" if self.layout.weights else "ordinary"
        if getattr(self.result, "_estimator", "") == "min_norm":
            how = "minimum-norm"
        count = _count(int((self.result.params.index != self.layout.intercept).sum()), "regressor")
        return f"We regress {self.layout.endog} on {count} by {how} least squares."

    def penalized(self) -> Iterator[str]:
        result, key = self.result, self.result._estimator
        name, objective = _ESTIMATORS[key]
        scaled = getattr(result, "_standardize", True)
        if getattr(result, "_has_matrix", False):
            objective, scaled = "RSS/n + λ‖Mb‖² for a given matrix M", False
        if hasattr(result, "p"):
            power = f"{objective} with p = {result.p:g}"
            objective = "RSS/n + λ max|b|" if math.isinf(result.p) else power
        how = f", which minimizes {objective}" if objective else ""
        if key == "shrinkage":
            how = ", which divides the least-squares coefficients by 1 + λ"
        count = _count(len(self.roles.controls), f"{'' if scaled else 'un'}standardized regressor")
        yield f"We regress {self.layout.endog} on {count} by {name} {self.aside(key)}{how}."
        yield from self.kept()
        yield from self.levels()
        if hasattr(result, "selected"):
            who = "The sparse part holds" if key == "lava" else "The fit selects"
            yield f"{who} {_count(len(result.selected), 'regressor')}."
        yield from self.refit()

    def kept(self) -> Iterator[str]:
        if self.layout.keep:
            yield f"We do not penalize {self.names(self.layout.keep)}."

    def levels(self) -> Iterator[str]:
        result, rule = self.result, self.result.rule
        if hasattr(result, "n_components"):
            yield f"The number of components, {result.n_components:,}, is {self.rule(rule)}."
            return
        first = f"λ = {result.lam:.4g}"
        if hasattr(result, "lam2") and result.rule2 == rule:
            yield f"The penalties, {first} and λ₂ = {result.lam2:.4g}, are {self.rule(rule)}."
        else:
            yield f"The penalty, {first}, is {self.rule(rule)}."
            if hasattr(result, "lam2"):
                yield f"The second, λ₂ = {result.lam2:.4g}, is {self.rule(result.rule2)}."
        given = not isinstance(rule, Plugin | Theory)
        if given and any(loading != 1 for loading in getattr(result, "_loadings", ())):
            yield "Each regressor's penalty is weighted by a loading that we supply."

    def refit(self) -> Iterator[str]:
        if self.result.title == "Post-lava":
            yield "The sparse part is then refitted by least squares (post-lava)."
        elif hasattr(self.result, "cov_type"):
            own = isinstance(self.result.rule, Plugin)
            penalty = "the same rule" if own else f"the plug-in rule of {self.work('plugin')}"
            yield (
                f"We then refit the selected model by least squares {self.aside('post_lasso')}, "
                "whose standard errors take the selection as given. Selection-robust estimates "
                f"are by {self.method(self.result._debiased_by)} with {penalty}, taking each "
                "regressor in turn as the treatment."
            )
            if self.result._debiased_by == "selection_ridge":
                yield (
                    "That is econreg's method: it adds what a lasso of the treatment selects at "
                    f"half the penalty, and {_RIDGE}; with {AMPLE_ROWS} or more rows for each "
                    "control "
                    f"it is least squares on all of them. {_OURS}"
                )
            if self.result._margins is not None:
                yield (
                    "The intervals of selected regressors are conditional on their selection "
                    f"{self.aside('picked')}."
                )

    def treatment(self) -> Iterator[str]:
        result, roles = self.result, self.roles
        effect = f"effect{'s' * (len(roles.treatment) > 1)} of {self.names(roles.treatment)}"
        how = (
            f"instrumental variables {self.aside('plugin', 'iv')}, using "
            if roles.instrumented
            else ""
        )
        if result._rest is None or result._rest.ridged:
            how += self.method(result.method)
        else:
            how += "every control" if roles.instrumented else "least squares with every control"
        yield f"We estimate the {effect} on {self.layout.endog} by {how}."
        folds = " in some fold" * isinstance(result.method, CrossFit)
        counts = f"{len(result.selected):,} of {_count(len(roles.controls), 'candidate control')}"
        if len((roles if result._rest is None else with_few_kept(roles)).instruments):
            steps = {name for names in result._steps.values() for name in names}
            chosen = sum(self.layout.names[col] in steps for col in roles.instruments)
            counts += f" and {chosen:,} of {_count(len(roles.instruments), 'candidate instrument')}"
        yield f"The lasso {self.aside('lasso')} selects {counts}{folds}."
        yield from self.kept()
        level = result.rule
        rule = f"fixed at λ = {level:g}" if isinstance(level, float) else self.rule(level)
        # The plug-in loadings undo any scaling of the columns.
        raw = not result._standardize and not isinstance(level, Plugin)
        yield f"Each lasso's penalty{', on unstandardized columns,' * raw} is {rule}."
        if result._rest is not None:
            yield from self.rest(result._rest)
            yield from self.first_stage(result._rest) if roles.instrumented else ()
        if result._overlooked is not None:
            yield (
                f"The variance is that of a regression which adds "
                f"{_count(len(result._overlooked.cols), 'control')} that a lasso of some "
                "instrument selects, plus the squared difference between the two estimates."
            )

    def rest(self, rest: Rest) -> Iterator[str]:
        """What selection with ridge did beyond double selection."""
        if not self.roles.controls.size:
            return
        if not rest.ridged:
            yield (
                "Every control is fitted without a penalty, selected or not, since dropping faint "
                f"confounders would bias the estimate {self.aside('faint')}."
            )
            return
        target = "each fitted instrument" if self.roles.instrumented else "each treatment"
        yield (
            f"Since faint confounders bias double selection {self.aside('faint')}, econreg's "
            f"method adds what a lasso of {target} selects at half the plug-in penalty, fits these "
            f"{_count(len(rest.unpenalized), 'control')} freely, and {_RIDGE} (here "
            f"{rest.penalty:.3g}). {_OURS}"
        )

    def first_stage(self, rest: Rest) -> Iterator[str]:
        if len(self.result.selected_instruments) > len(self.roles.treatment) or (
            with_few_kept(self.roles).instruments.size
        ):
            pooled = rest.pooled is not None and rest.pooled.any()
            more = ", plus a James-Stein share of what all the instruments add" if pooled else ""
            yield (
                f"The first stage is the lasso's own fit{more}, and econreg corrects the estimate "
                f"and its variance for having fitted it by the lemma of {self.work('stein')}."
            )
        if any(self.result._estimates.inversions):
            yield (
                "Intervals invert a test whose variance is taken under the null, as in "
                f"{self.work('anderson_rubin')}; it fades into the t test as the first-stage F "
                f"rises from {WEAK} to {STRONG}, which are econreg's constants."
            )

    def method(self, method: Any) -> str:
        if method == "selection_ridge":
            return (
                f"double selection {self.aside('double_selection')} and ridge {self.aside('ridge')}"
            )
        if isinstance(method, CrossFit):
            splits = (
                f"the median over {method.repeats} splits" if method.repeats > 1 else "one split"
            )
            return (
                f"cross-fitted partialling out {self.aside('cross_fit')}, using {method.folds} "
                f"folds and {splits} (seed {method.seed})"
            )
        return f"{method.replace('_', ' ')} {self.aside(method)}"

    def rule(self, rule: Any) -> str:
        """How a penalty came about, as what follows "is"."""
        if isinstance(rule, Plugin):
            return self.plugin(rule)
        if isinstance(rule, CV):
            return self.cross_validation(rule)
        if isinstance(rule, Theory):
            root = getattr(self.result, "_estimator", "") == "sqrt_lasso"
            sigma = (
                f"= {rule.sigma:g}" if rule.sigma else "estimated from a square-root lasso's refit"
            )
            level = "√(2 ln(pn)/n)" if root else f"2σ√(2 ln(pn)/n), with σ {sigma}"
            source = self.work("sqrt_lasso" if root else "theory")
            return f"set to {level}, following the theory of {source}"
        if isinstance(rule, LeaveOneOut):
            kind, key = ("leave-one-out", "cv") if rule.name == "loo" else ("generalized", "gcv")
            return f"chosen by {kind} cross-validation {self.aside(key)}"
        if isinstance(rule, IC):
            xi = f" with ξ = {rule.xi:g}" if rule.kind == "ebic" and rule.xi is not None else ""
            return f"chosen to minimize {rule.describe()} {self.aside(rule.kind)}{xi}"
        if isinstance(rule, Bound):
            return f"set by the constraint that the penalty term be at most t = {rule.t:g}"
        return "fixed in advance"

    def plugin(self, rule: Plugin) -> str:
        text, clustered = (
            f"set by the plug-in rule of {self.work('plugin')}",
            rule.loadings == "cluster",
        )
        gamma = f"{rule.gamma:g}" if rule.gamma else f"0.1/ln({'G' if clustered else 'n'})"
        loadings = f"{_LOADINGS.get(rule.loadings or 'robust', rule.loadings)} loadings"
        settings = [
            f"c = {rule.c:g}" + (f" ({rule.first_c:g} in the first fit)" if rule.first_c else ""),
            f"γ = {gamma}" + " for G clusters" * (clustered and not rule.gamma),
            loadings + (f" {self.aside('cluster_loadings')}" if clustered else ""),
            *["a correction for the absorbed effects"] * bool(rule.within),
            *[f"a simulated quantile of the largest score (seed {rule.seed})"] * rule.x_dependent,
            f"at most {_count(rule.max_fits, 'fit')}",
        ]
        return f"{text}, with {series(settings)}"

    def cross_validation(self, rule: CV) -> str:
        name = f"cross-validation {self.aside('cv')}"
        if rule.splits is not None:
            how = f"{name} on splits that we supply"
        elif self.layout.periods:
            gap = f" and a gap of {_count(rule.gap, 'period')}" * bool(rule.gap)
            how = f"{rule.folds}-fold {name} with training on earlier periods only{gap}"
        else:
            whole = " and clusters kept whole" * bool(self.layout.clusters)
            how = f"{rule.folds}-fold {name} with seed {rule.seed}{whole}"
        return f"chosen by {how}" + ", under the one-standard-error rule" * (rule.rule == "1se")

    def sample(self) -> Iterator[str]:
        layout = self.layout
        weights = f", weighted by {layout.weights}" if layout.weights else ""
        yield f"The sample has {_count(layout.nobs, 'observation')}{weights}."
        if layout.effects:
            effects = [f"{name} ({_count(size, 'level')})" for name, size in layout.effects.items()]
            yield f"Fixed effects for {series(effects)} are absorbed."

    def covariance(self, kind: Any) -> str:
        name, layout = kind.name, self.layout
        if name == "nonrobust":
            return "Standard errors are the classical ones, for errors of one variance."
        if name == "HAC":
            key = "driscoll_kraay" if 0 < layout.periods < layout.nobs else "newey_west"
            lags = _count(kind.maxlags, "lag")
            return f"Standard errors are those of {self.work(key)}, with {lags}."
        if name == "jackknife":
            form = (
                f"the adjusted jackknife of {self.work('jackknife')}, with his scale adjustment "
                "inside the standard error, and none reported for an estimate that rests on one "
                f"{'cluster' if layout.clusters else 'row'}"
            )
        else:
            keys = (
                ("liang_zeger", "bell_mccaffrey")
                if name[0] == "C"
                else ("white", "mackinnon_white")
            )
            corrected = name[2] in "23" or name == "HC1"
            form = f"the {name} estimator {self.aside(keys[corrected])}"
        if name[-1] == "2" and kind.use_t:
            form += f" with the degrees of freedom of {self.work('bell_mccaffrey')}"
        if name.startswith("HC") or not layout.clusters:
            return f"Standard errors are robust to heteroskedasticity, using {form}."
        by = series([f"{way} ({_count(size, 'cluster')})" for way, size in layout.clusters.items()])
        two = (
            f", combining the two ways after {self.work('two_way_cluster')}"
            if len(layout.clusters) > 1
            else ""
        )
        return f"Standard errors are clustered by {by}, using {form}{two}."
