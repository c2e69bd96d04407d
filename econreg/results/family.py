"""What every logit or Poisson result has, with a penalty or without."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from econreg.errors import EconregError, NoDataError, UnavailableError, check_choice, counted
from econreg.estimators.family import FAMILIES, BoundedFamily
from econreg.estimators.first_index import first_index
from econreg.estimators.likelihood import Unseparated
from econreg.estimators.newton import Unpenalized, deviance, newton
from econreg.frames.frame import align, is_dask
from econreg.inference.goodness_of_fit import SumsOfSquares
from econreg.limits import refusing
from econreg.options import names_options
from econreg.report import format as show
from econreg.report.description import Description
from econreg.results.base import Results
from econreg.results.recording import FittedRows, record_fit
from econreg.sample.layout import Coder
from econreg.sample.normal_equations import ConnectedSets
from econreg.sample.rows import mapped
from econreg.sample.sample import Sample
from econreg.sample.slopes import Dummies, OpenDirection
from econreg.sample.transform import Chunk, LinearIndex, positions
from econreg.saving.equation import Equation, Islands, identified
from econreg.saving.likelihood import Likelihood
from econreg.saving.record import FitRecord, Later
from econreg.saving.sections import Fit
from econreg.typing import Floats


class FamilyResults(Results):
    """A logit or Poisson fit. Its record describes all the rows, and its layout those it used.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.logit("inlf ~ educ + kidslt6", er.datasets.load("mroz")).fit()
    >>> round(fit.prsquared, 3)
    0.069
    """

    _family: BoundedFamily

    def __init__(self, record: FitRecord, rows: FittedRows | None, model: Any = None) -> None:
        super().__init__(record, rows, model)
        own = self._likelihood = record[Likelihood]
        self._family = FAMILIES[own.family]
        self._layout = replace(
            record.layout, nobs=own.rows_used, effects=own.effects, clusters=own.clusters,
            n_given=record.layout.n_given - (record.layout.nobs - own.rows_used),
        )  # fmt: skip

    @property
    def _fitted_index(self) -> LinearIndex:
        """The fit, without the offset, as a function of the chunks of ``_sample``."""
        fit = self._fit.equation
        return replace(fit, effects=tuple(e[~np.isnan(e)] for e in fit.effects)).index()

    @property
    def family(self) -> str:
        """``"logit"`` or ``"poisson"``."""
        return self._family.name

    @property
    def separated(self) -> pd.Index:
        """The index labels of the rows that were dropped because they are predicted perfectly."""
        return self._likelihood.separated().copy()

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from that of a perfect fit."""
        return self._fit.sums_of_squares().residual

    @property
    def null_deviance(self) -> float:
        """The deviance of a constant and the offset alone."""
        return self.deviance + 2 * (self.llf - self.llnull)

    @property
    def llnull(self) -> float:
        """The log-likelihood of a constant and the offset alone."""
        return self._likelihood.null_log_likelihood()

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, ``1 - llf / llnull``, with effects counted as fit."""
        return 1 - self.llf / self.llnull

    @property
    def ssr(self) -> NoReturn:
        """Not defined for a likelihood; nor are the statistics made from it."""
        raise UnavailableError(
            f"{self.title} results have no sums of squares, and so no R-squared or scale. Use "
            "deviance or prsquared."
        )

    @property
    def get_prediction(self) -> NoReturn:
        """Not offered for a likelihood."""
        raise UnavailableError(
            f"{self.title} results have no get_prediction. Use predict(), or for intervals that of "
            "to_statsmodels()."
        )

    @property
    def robustness(self) -> NoReturn:
        """Not defined for a likelihood."""
        raise UnavailableError(
            f"robustness() rests on least squares, so {self.title} results have none. Call it on "
            "er.ols of the same formula."
        )

    def _by_row(self, name: str) -> Any:
        sample, index, mean = self._sample.unabsorbed, self._fitted_index, self._family.mean

        def values(chunk: Chunk) -> Floats:
            linear = index(chunk) + chunk.offset
            if name == "linear":
                return linear
            return chunk.outcome - mean(linear) if name == "resid" else mean(linear)

        sample.check_unchanged()
        return sample.rows.series(sample.mapping(values, len(index.slopes.cols)), name)

    @names_options
    def predict(
        self, data: Any = None, *, which: str = "mean", offset: Any = None, unseen: str = "raise",
        exog: Any = None,
    ) -> pd.Series:  # fmt: skip
        """Predict a value for each row of ``data``.

        Parameters
        ----------
        data
            A frame with the formula's columns, or an array like ``exog``. By default, the rows
            that were fitted.
        which
            ``"mean"`` for the probability or the expected outcome, or ``"linear"`` for the index.
        offset
            One number, or one for each row of ``data``. By default the model's own term.
        unseen
            ``"raise"`` or ``"nan"``, for a level of a factor or effect that the fit never saw, or
            levels of two effects that its rows do not connect.
        exog
            statsmodels' name for ``data``.

        Returns
        -------
        pandas.Series
            Under the index of ``data``. It is NaN where an input is missing, and for a row like
            the separated ones, whose index is not finite.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ", er.datasets.load("mroz")).fit()
        >>> fit.predict({"educ": [12, 16]}).round(2).tolist()
        [0.56, 0.72]
        """
        data = exog if data is None else data
        check_choice("unseen", unseen, ("raise", "nan"))
        linear = check_choice("which", which, ("mean", "linear")) == "linear"
        if offset is not None and (data is None or not self._layout.offset):
            raise EconregError("offset= is for new rows, and a model that was built with offset=.")
        if data is None:
            if self._fitted_rows is None:
                raise NoDataError("predict() without new rows")
            return self._by_row("linear" if linear else "fittedvalues")
        (coder, equation), names = self._predictor, list(self._layout.effects)
        # Dropping separated rows may itself disconnect levels, which is no fault of the new rows.
        apart = "nan" if self.nobs < self._record.layout.nobs else unseen
        function = partial(identified, equation, self._fit.islands(), names, apart)
        index = coder.apply(data, partial(_finite, function, self._directions), None, unseen)
        if self._layout.offset:
            index = index + self._offset_of(data, offset, index)
        if linear:
            return index
        mean = self._family.mean
        return index.map_partitions(mean, meta=(None, float)) if is_dask(data) else mean(index)

    @property
    def _directions(self) -> tuple[Equation, ...]:
        """In the columns of `_predictor`."""
        return self._likelihood.directions

    def _offset_of(self, data: Any, given: Any, index: Any) -> Any:
        if given is None and self._likelihood.offset is not None:
            found = self._likelihood.offset.apply(data, lambda x, _: x[:, 0])
            return found if is_dask(data) else found.to_numpy()
        if given is None:
            raise EconregError(
                "The model's offset was given as values, so predict needs offset= for the new "
                "rows. offset=0 gives the prediction for one unit of exposure."
            )
        with refusing("offset must be one number, or with a table in memory one for each row"):
            if not np.ndim(given):
                return float(given)
            values = pd.Series(align(given, index.index, "offset"))
            return values.to_numpy(float, na_value=np.nan)

    def _describe_fit(self, description: Description) -> None:
        layout, count = self._layout, self._record.layout.nobs - self.nobs
        description.ratio = self._family.ratio
        if count:
            description.facts.append(("Separated rows", f"{count:,}"))
            description.caveats.append(
                f"Dropped {counted(count, 'separated row')}, whose outcome the model predicts "
                "perfectly."
            )
            description.inference.add(
                f"This leaves out {counted(count, 'observation')} whose outcome the model predicts "
                f"perfectly {description.inference.aside('separation')}."
            )
        if layout.offset:
            description.facts.append(("Offset", layout.offset))
            description.rows["Offset"] = layout.offset
        description.facts.append(("Log-likelihood", f"{self.llf:,.2f}"))
        description.facts.append(("Pseudo R-squared", f"{self.prsquared:.3f}"))
        description.rows["Pseudo R²"] = show.share(self.prsquared)
        description.singletons = self._fit.singletons()
        text = description.inference
        text.add(
            f"The specification tests are RESET {text.aside('reset')} and the link test "
            f"{text.aside('link_test')}, as robust score tests of adding powers of the index."
        )


def _finite(
    predict: Callable[..., Floats], directions: tuple[Equation, ...], x: Floats,
    codes: Dummies,
) -> Floats:  # fmt: skip
    """The index, except where the fitted rows do not determine it."""
    index = predict(x, codes)
    for direction in directions:
        index[np.abs(direction(x, codes)) > 1] = np.nan
    return index


def record_likelihood(
    rows: FittedRows, unseparated: Unseparated, family: BoundedFamily, index: LinearIndex,
    title: str, names: tuple[str, ...], values: Floats, offset: Coder | None,
    directions: tuple[LinearIndex, ...],
) -> tuple[Fit, Likelihood]:  # fmt: skip
    """The sections of a fit to ``unseparated.sample``, in a record of ``unseparated.whole``."""
    sample, layout = unseparated.sample.unabsorbed, unseparated.sample.layout
    sums = Later(_deviance, sample, family, index)
    saturated = Later(_saturated, sample, family)
    equation = Equation.of_index(sample, unseparated.on_whole(index, np.nan))
    fit = replace(
        record_fit(rows, title, names, values, equation),
        islands=Later(_islands, unseparated),
        sums_of_squares=sums,
        log_likelihood=Later(_log_likelihood, saturated, sums),
    )
    null = Later(_log_likelihood, saturated, Later(_null_deviance, sample, family))
    return fit, Likelihood(
        family.name, offset, sample.nobs, layout.effects, layout.clusters,
        Later(unseparated.labels), tuple(Equation.of_index(sample, z) for z in directions), null,
    )  # fmt: skip


def _deviance(sample: Sample, family: BoundedFamily, index: LinearIndex) -> SumsOfSquares:
    """Under the weights as they were given, which may count trials."""
    total = deviance(sample, family, index) / sample.transform.weight_scale
    return SumsOfSquares(total, np.nan, np.nan)


def _null_deviance(sample: Sample, family: BoundedFamily) -> SumsOfSquares:
    layout = replace(sample.layout, names=(), effects={}, intercept="Intercept", rounding=())
    plain = Sample(mapped(sample.rows, lambda b: replace(b, x=b.x[:, :0], effects=())), layout)
    solver = Unpenalized(positions([]))
    index = newton(plain, family, solver, first_index(plain, family, solver)).index
    return _deviance(plain, family, index)


def _saturated(sample: Sample, family: BoundedFamily) -> float:
    total = sample.reduce(lambda chunk: chunk.weights @ family.saturated(chunk.outcome), 8)
    return float(total / sample.transform.weight_scale)


def _log_likelihood(saturated: Callable[[], float], sums: Callable[[], SumsOfSquares]) -> float:
    return saturated() - sums().residual / 2


def _islands(rows: Unseparated) -> Islands:
    """The connected sets of the rows that are left, for the levels of the whole sample."""
    sizes, found = list(rows.whole.layout.effects.values()), list[ConnectedSets | OpenDirection]()
    for each in rows.sample.absorber.connected_sets:
        if isinstance(each, OpenDirection):
            tables = zip(rows.levels, each.effects, sizes, strict=True)
            found.append(OpenDirection(tuple(np.bincount(*t).astype(float) for t in tables)))
            continue
        first, second = (np.zeros(sizes[f], np.intp) for f in each.effects)
        first[rows.levels[each.effects[0]]], second[rows.levels[each.effects[1]]] = each.sets
        found.append(each._replace(sets=(first, second)))
    return tuple(found)
