"""The L1 solver's optimality, checked from the rows, on designs that are hard for it."""

import numpy as np
import pytest
from scipy.optimize import linprog

from econreg.errors import ConvergenceError
from econreg.solvers import l1
from econreg.solvers.problem import Columns, Gram

DESIGNS = {
    "independent": lambda rng, n, p: rng.standard_normal((n, p)),
    "one factor": lambda rng, n, p: (
        rng.standard_normal((n, 1)) + 0.05 * rng.standard_normal((n, p))
    ),
    "rare dummies": lambda rng, n, p: np.vstack(
        [np.ones(p), np.zeros(p), rng.random((n - 2, p)) < 0.05]
    ),
    "monomials": lambda rng, n, p: np.prod(
        rng.random((n, 1, 3)) ** rng.integers(1, 4, (p, 3)), axis=2
    ),
}


def problems(design, n, p):
    rng = np.random.default_rng(0)
    z = DESIGNS[design](rng, n, p)
    y = np.round(z[:, :4] @ [1, -2, 1, 0.5] + rng.standard_normal(n))
    z, y = z - z.mean(axis=0), (y - y.mean()) / np.sqrt(n)
    z /= np.linalg.norm(z, axis=0)
    return z, y, [Gram(z.T @ z, z.T @ y, y @ y), Columns.plain(z, y)]


def breach(z, y, coefs, lams, ridge=0.0):
    gradient, lams = 2 * ((y - coefs @ z.T) @ z - ridge * coefs), lams[:, None]
    active = np.abs(gradient - lams * np.sign(coefs))
    return (np.where(coefs != 0, active, np.abs(gradient) - lams) / lams).max()


@pytest.mark.parametrize("shape", [(200, 40), (50, 50), (40, 500), (400, 350)])
@pytest.mark.parametrize("design", DESIGNS)
def test_every_column_is_optimal_along_a_path_and_from_cold(design, shape):
    z, y, held = problems(design, *shape)
    lams = 2 * np.abs(z.T @ y).max() * np.geomspace(1, 1e-4, 40)
    for problem in held:
        for some, ridge in [(lams, 0.0), (lams[-1:], 0.0), (lams[::-7], 0.05)]:
            solution = l1.solve(problem, some, np.ones(shape[1]), ridge)
            assert breach(z, y, solution.coefs, some, ridge) <= 1e-6
            assert solution.optimality.max() <= 1e-6


def test_an_elastic_net_may_hold_far_more_columns_than_rows():
    z, y, (_, problem) = problems("independent", 20, 3000)
    lams = np.geomspace(1, 1e-3, 20)
    coefs = l1.solve(problem, lams, np.ones(3000), ridge=30.0).coefs
    assert np.count_nonzero(coefs[-1]) > 2000
    assert breach(z, y, coefs, lams, 30.0) <= 1e-6


def test_an_answer_that_fails_the_check_is_an_error(intercept):
    def sloppy(follow, *arguments):
        status = follow(*arguments)
        arguments[-2][:] *= 1.001
        return status

    intercept("follow", sloppy, within="active_set")
    for problem in problems("independent", 200, 40)[2]:
        with pytest.raises(ConvergenceError, match="tolerance"):
            l1.solve(problem, np.array([0.1]), np.ones(40))


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_penalty_of_zero_gives_the_fit_of_least_l1_norm(design, root):
    z, y, held = problems(design, 20, 300)
    fitted = z @ np.linalg.lstsq(z, y, rcond=1e-10)[0]
    least = linprog(np.ones(600), A_eq=np.hstack([z, -z]), b_eq=fitted).fun
    for problem in held:
        b = l1.solve(problem, np.zeros(1), np.ones(300), root=root).coefs[0]
        np.testing.assert_allclose(z @ b, fitted, atol=1e-8)
        assert np.abs(b).sum() == pytest.approx(least, rel=1e-6)
