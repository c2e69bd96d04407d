"""The three ways to build a model take the same arguments, and a new model inherits them."""

import inspect
import pickle

import patsy
import pytest
from every_model import MODELS
from pandas.testing import assert_series_equal

import econreg as er
from econreg.models.base import Model
from econreg.models.penalized import PenalizedModel

FUNCTIONS = {
    kind: getattr(er, name)
    for kind in MODELS
    for name in er.__all__
    if name.replace("_", "") == kind.__name__.lower()
}
each_kind = pytest.mark.parametrize("kind", MODELS)


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    assert all(p.kind is not p.VAR_KEYWORD for p in parameters)
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


@each_kind
def test_signatures_agree(kind):
    by_formula, by_arrays = keywords(kind.from_formula), keywords(kind)
    assert keywords(FUNCTIONS[kind]) == by_formula
    shared = keywords(Model.from_formula)
    if kind is er.IV:  # which has no penalty to standardize for
        del shared["standardize"]
    assert shared.items() <= by_formula.items()
    assert by_formula.pop("eval_env") == 0
    assert by_arrays == by_formula | {"intercept": True, "absorb": None}


@each_kind
def test_a_formula_sees_the_names_of_its_caller(kind, firms):
    def one_call_down(build, eval_env):
        return build(formula, firms, eval_env=eval_env, **own)

    def twice(values):
        return 2 * values

    formula, own = "y ~ twice(x1) + x2", MODELS[kind][0]
    for build in (FUNCTIONS[kind], kind.from_formula):
        assert type(build(formula, firms, **own)) is kind
        for eval_env in (1, patsy.EvalEnvironment([{"twice": twice}])):
            assert one_call_down(build, eval_env).nobs == len(firms)
        with pytest.raises(er.EconregError, match="twice"):
            one_call_down(build, 0)


def test_wrong_calls_are_explained(firms):
    formula, ridge = "y ~ x1 + x2", er.ridge("y ~ x1 + x2", firms)
    for call, message in [
        (lambda: er.double_lasso(formula, firms), "needs treatment="),
        (lambda: er.IVLasso(firms.y, firms[["x1", "d"]], treatment="d"), "needs instruments="),
        (lambda: er.lp(formula, firms), "needs p="),
        (lambda: er.double_lasso(formula, firms, "d"), "keywords only after formula, data"),
        (lambda: er.lasso(formula, firms, absorb="firm"), "follow a bar"),
        (lambda: er.lasso(formula, firms, lam=1), r"Give lam= to fit\(\)"),
        (lambda: er.lasso(formula, firms, eval_env="here"), "eval_env must be"),
        (lambda: ridge.fit_path(alphas=[1]), "Did you mean 'lams'"),
        (lambda: ridge.fit_path(loadings=[1, 2]), "no option 'loadings'"),
        (lambda: ridge.bias_variance(lam2=1), "no option 'lam2'"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            call()


def test_help_explains_the_instruments():
    for documented in (er.iv_lasso, er.IVLasso, er.IVLasso.from_formula):
        assert "\ninstruments\n    The candidate instruments" in documented.__doc__
    assert "instruments" not in er.lasso.__doc__


def test_functions_can_be_pickled():
    assert pickle.loads(pickle.dumps(er.lasso)) is er.lasso


def test_a_new_model_inherits_arrays_and_formulas(firms):
    ridge = er.ridge("y ~ x1 + x2", firms, weights="w")
    expected = ridge.fit(lam=0.5)

    class Toy(PenalizedModel):
        def _penalty(self, projected):
            return ridge._penalty(projected)

        def fit(self, *, lam="cv"):
            return type(expected)._of(self._source, *self._choose(self._sample, lam=lam))

    by_formula = Toy.from_formula("y ~ x1 + x2", firms, weights="w")
    for model in (by_formula, Toy(firms.y, firms[["x1", "x2"]], weights=firms.w)):
        assert type(model) is Toy
        assert_series_equal(model.fit(lam=0.5).params, expected.params)
        assert_series_equal(
            model.fit_path([0.5]).params.iloc[0], expected.params, check_names=False
        )
