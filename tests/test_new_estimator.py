"""An estimator defined outside the package works like those within it."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import econreg as er
from econreg.estimators.penalty import Path, Penalty
from econreg.models.base import public
from econreg.models.penalized import PenalizedModel
from econreg.report.references import Reference
from econreg.results.sparse import SparseResults

FORMULA = "y ~ x1 + x2 + x3 + x4"
PAPER = Reference("toy2000", "Toy (2000)", "@misc{toy2000,\n  title = {A toy}\n}")


@dataclass(frozen=True)
class ScreeningPenalty(Penalty):
    """Keeps ``share`` of each simple regression's slope, if that is larger than the level."""

    share: float
    key = "screening"
    title = "Marginal screening"
    short_title = "Screening"
    phrase = "marginal screening"
    objective = "each simple regression's RSS/n + λ²‖b‖₀"
    reference = PAPER

    def span(self, problem):
        top = np.abs(problem.c / problem.diag).max()
        return top, top / 100

    def path(self, problem, lams):
        slopes = problem.c / problem.diag
        coefs = self.share * slopes * (np.abs(slopes) > lams[:, None])
        return Path(lams, coefs, np.zeros(len(lams)))

    def df(self, problem, path):
        return self.share * np.count_nonzero(path.coefs, axis=1)

    def size(self, problem, path):
        return np.count_nonzero(path.coefs, axis=1)


class Screening(PenalizedModel):
    def _penalty(self, design):
        return ScreeningPenalty(share=0.75)

    @public
    def fit(self, *, lam="cv"):
        return SparseResults._of(self._source, *self._choose(self._sample, lam=lam))


def test_it_fits_by_formula_and_arrays_and_every_search(firms):
    fit = Screening.from_formula(FORMULA, firms).fit(lam=1.0)
    x = firms[["x1", "x2", "x3", "x4"]]
    slopes = x.apply(firms.y.cov) / x.var()
    assert_allclose(fit.params[1:], 0.75 * slopes * (slopes.abs() * x.std(ddof=0) > 1))
    assert_allclose(Screening(firms.y, x).fit(lam=1.0).params, fit.params)
    for rule in ("cv", "bic"):
        assert {"x1", "x2"} <= set(fit.model.fit(lam=rule).selected)
    assert er.evaluate([fit.model]).rsquared.item() > 0.5
    both = Screening.from_formula("y + x4 ~ x1 + x2", firms).fit(lam=1.0)
    assert_allclose(both["y"].params[1:], fit.params[["x1", "x2"]])


def test_it_prints_compares_and_cites_under_its_own_name(firms):
    fit = Screening.from_formula(FORMULA, firms).fit(lam=1.0)
    summary = " ".join(str(fit.summary()).split())
    assert "Marginal screening results" in summary and "share 0.75" in summary
    table = " ".join(str(er.compare([fit, er.ols(FORMULA, firms).fit()])).split())
    assert "Estimator Screening OLS" in table and "share 0.75" in table
    for result in (fit, fit.post_lasso()):
        citation = result.cite()
        assert "by marginal screening (Toy 2000), which minimizes each" in citation.methods
        assert PAPER in citation.references and "ordinary" not in citation.methods


@pytest.mark.parametrize("data", [False, True])
def test_it_saves_and_loads(firms, tmp_path, data):
    fit = Screening.from_formula(FORMULA, firms).fit()
    fit.save(tmp_path / "fit.json", data=data)
    loaded = er.load(tmp_path / "fit.json")
    assert (str(loaded.summary()), loaded.cite()) == (str(fit.summary()), fit.cite())
    assert_allclose(loaded.predict(firms), fit.fittedvalues)
    if data:
        assert_allclose(loaded.post_lasso().bse, fit.post_lasso().bse)


@pytest.mark.parametrize("field", ['"estimator":"screening"', '"kind":"sparse"'])
def test_the_file_of_an_unknown_estimator_is_not_called_damaged(firms, tmp_path, field):
    path = tmp_path / "fit.json"
    Screening.from_formula(FORMULA, firms).fit().save(path)
    assert json.loads(path.read_text())["penalty"]["settings"] == {"share": 0.75}
    path.write_text(path.read_text().replace(field, field[:-1] + '_2"'))
    with pytest.raises(er.EconregError, match=r"not defined here.*Import the module"):
        er.load(path)
