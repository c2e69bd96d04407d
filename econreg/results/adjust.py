"""P-values that allow for testing several outcomes and arms."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.coding import place_of
from econreg.design.matrix import column_names
from econreg.design.new_data import RecipeCoder
from econreg.errors import EconregError, check_choice, check_count
from econreg.inference.across_fits import Tested, correlations
from econreg.inference.estimates import Estimates
from econreg.inference.multiplier import discounted, step_down
from econreg.options import names_options
from econreg.parallel import serial_blas
from econreg.report.format import as_list
from econreg.report.terms import pick
from econreg.results.average import TreatmentEffectResults
from econreg.results.regression import InferenceResults
from econreg.results.sparse import RefitPart
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, positions
from econreg.saving.replay import with_rows

#: Our names for the methods of statsmodels' ``multipletests``.
_MULTIPLETESTS = {"holm": "holm", "fdr": "fdr_bh"}


@serial_blas()
@names_options
def adjust(
    fits: Any, terms: Any = None, method: str = "romano-wolf", *, seed: int = 0
) -> pd.DataFrame:
    """Adjust p-values for testing several outcomes and arms at once.

    Parameters
    ----------
    fits
        A list or mapping of results with standard errors, such as the fit of several outcomes.
    terms
        The coefficients to test, in each fit that has them; a factor's name gives all its columns.
        By default they are the treatments. For OLS, that is the first term of the formula, with any
        dummies straight after it that are never 1 together with it: the other arms.
        For a post-lasso, it is the kept terms.
    method
        ``"romano-wolf"`` holds the chance of any false rejection, and gains power from correlation
        between the estimates. It needs fits of one frame, with their rows in memory. ``"holm"``
        holds the same chance without either, and ``"fdr"`` is Benjamini and Hochberg's.
    seed
        That of Romano and Wolf's draws.

    Returns
    -------
    pandas.DataFrame
        A row for each test: ``outcome`` (for a mapping, its key), ``term``, ``estimate``, the fit's
        own ``p_value``, and ``adjusted``. A test without a p-value does not count.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fits = er.ols("hours + tenure + educ ~ urban + age", wages).fit()
    >>> er.adjust(fits).round(2)
      outcome   term  estimate  p_value  adjusted
    0   hours  urban      0.27     0.60      0.60
    1  tenure  urban     -0.41     0.25      0.44
    2    educ  urban      0.35     0.03      0.08
    """
    check_choice("method", method, ("romano-wolf", *_MULTIPLETESTS))
    seed, named = check_count("seed", seed), _read_fits(fits)
    results = [fit for _, fit in named]
    chosen = [_treatments(fit) for fit in results] if terms is None else _picked(results, terms)
    family = [
        (name, fit, fit._estimates.only(names))
        for (name, fit), names in zip(named, chosen, strict=True)
    ]
    table = pd.concat([_tests(name, each) for name, _, each in family], ignore_index=True)
    own = table["p_value"].to_numpy()
    valid, adjusted = np.isfinite(own), np.full(len(own), np.nan)
    if method == "romano-wolf":
        if tested := [_with_rows(*member) for member in family if _testable(member[2])]:
            df = np.concatenate([each.df for _, _, each in family])[valid]
            adjusted[valid] = step_down(discounted(correlations(tested), df), own[valid], seed)
    elif valid.any():
        from statsmodels.stats.multitest import multipletests

        adjusted[valid] = multipletests(own[valid], method=_MULTIPLETESTS[method])[1]
    return table.assign(adjusted=adjusted)


def _read_fits(fits: Any) -> list[tuple[Any, InferenceResults]]:
    """Each result, with what to call it in the column ``outcome``."""
    if isinstance(fits, Mapping):
        results = list(fits.values())
    else:
        several = np.iterable(fits) and not isinstance(fits, pd.DataFrame | str)
        given = fits if several else [fits]
        results = list(chain(*(f.values() if isinstance(f, Mapping) else [f] for f in given)))
    if not results:
        raise EconregError("There is nothing to adjust. Give a list or a mapping of results.")
    for fit in results:
        if not isinstance(fit, InferenceResults):
            raise EconregError(
                "adjust takes econreg's results that have p-values, such as those of "
                f"er.ols(...).fit() and er.double_lasso(...).fit(), not {type(fit).__name__}."
            )
    names = fits if isinstance(fits, Mapping) else [fit._layout.endog for fit in results]
    return list(zip(names, results, strict=True))


def _picked(fits: list[InferenceResults], terms: Any) -> list[list[str]]:
    """Each fit's coefficients among ``terms``. Each term must be in a fit, and each fit used."""
    chosen: list[list[str]] = [[] for _ in fits]
    for term in as_list(terms):
        before = sum(map(len, chosen))
        for fit, names in zip(fits, chosen, strict=True):
            with suppress(EconregError):
                names += fit._pick([term], fit._fit.names)
        if sum(map(len, chosen)) == before:
            pick([term], fits[0]._fit.names)  # refuses, with the nearest name
    for fit, names in zip(fits, chosen, strict=True):
        if not names:
            raise EconregError(
                f"The fit of {fit._layout.endog} has none of the terms. Name one of its "
                "coefficients too, or leave the fit out."
            )
    return [list(dict.fromkeys(names)) for names in chosen]


def _terms_as_written(fit: InferenceResults) -> list[list[str]]:
    """The columns of each term, in the formula's order. A design puts its factors first."""
    coder, estimated = fit._record.coder, set(fit._fit.names)
    assert isinstance(coder, RecipeCoder)
    terms: dict[tuple[int, ...], list[str]] = {}
    for product in filter(None, coder.recipe.products):
        # Factors are numbered as they are read, so a term stands where its last one does.
        place = tuple(sorted(map(place_of, product), reverse=True))
        if names := [name for name in column_names(coder.recipe, product) if name in estimated]:
            terms.setdefault(place, []).extend(names)
    return [terms[place] for place in sorted(terms)]


def _are_arms(sample: Sample, names: list[str]) -> bool:
    """Whether the columns are dummies of which no row has two."""
    cols = positions([sample.layout.names.index(name) for name in names])

    def exceptions(chunk: Chunk) -> int:
        x = chunk.raw(cols)
        return int(((x != 0) & (x != 1)).sum() + (x.sum(axis=1) > 1).sum())

    return not sample.reduce(exceptions, len(cols))


def _treatments(fit: InferenceResults) -> list[str]:
    if treatments := fit._named(fit._layout.treatment):
        return treatments
    if isinstance(fit, RefitPart):  # its other terms differ from one outcome to the next
        if kept := [name for name in fit._named(fit._layout.keep) if name in fit._fit.names]:
            return kept
        raise EconregError(f"The post-lasso of {fit._layout.endog} has no kept term. Give terms=.")
    if not (terms := _terms_as_written(fit)):
        raise EconregError(f"The fit of {fit._layout.endog} has no regressor. Give terms=.")
    arms = terms[0]
    for term in terms[1:]:
        if fit._fitted_rows is None or not _are_arms(fit._sample, arms + term):
            break
        arms = arms + term
    return arms


def _tests(outcome: Any, each: Estimates) -> pd.DataFrame:
    columns = {"outcome": [outcome] * len(each.names), "term": each.names}
    return pd.DataFrame(columns | {"estimate": each.values, "p_value": each.pvalues})


def _testable(each: Estimates) -> list[str]:
    return [name for name, p in zip(each.names, each.pvalues, strict=True) if np.isfinite(p)]


def _with_rows(name: Any, fit: InferenceResults, each: Estimates) -> Tested:
    if fit._fitted_rows is None:
        raise EconregError(
            f"Romano-Wolf needs the rows, and the fit of {name} was loaded without its data. Save "
            "it with data=True, or use method='holm'."
        )
    fit._layout.require_memory("Romano-Wolf", "Call data.compute() first, or use method='holm'.")
    if isinstance(fit, TreatmentEffectResults):
        return Tested(fit._sample, fit._kind, each, fit._average.influence[:, None])
    each = with_rows(fit._estimates).only(_testable(each))
    return Tested(fit._sample, fit._kind, each, each.covariance.influence(each.weights))
