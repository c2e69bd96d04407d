"""What the lasso, ridge and elastic net do differently for a logit or Poisson outcome."""

from __future__ import annotations

from typing import Any

from econreg.estimators.penalty import SEARCHES, Path, Penalty
from econreg.models.families import FamilyModel
from econreg.models.penalized import PenalizedModel
from econreg.sample.sample import Sample
from econreg.tuning.likelihood.design import LikelihoodDesign
from econreg.tuning.likelihood.path import exact_path
from econreg.tuning.likelihood.steps import Coordinates
from econreg.tuning.rules import Level, read_level
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


class PenalizedFamilyModel(FamilyModel, PenalizedModel):
    """With a family, ``deviance / n`` takes the place of ``RSS / n``."""

    def _project(self, sample: Sample, dense: bool = True) -> StandardizedDesign:
        if self._family is None:
            return super()._project(sample, dense)
        self._sample.check_unchanged()
        roles = self._layout.roles
        return LikelihoodDesign(sample, self._family, roles.keep, roles.controls, self.standardize)

    def _level(self, argument: str, given: Any) -> Level:
        if self._family is None:
            return super()._level(argument, given)
        rules = [rule for rule in self._rules if rule in ("plugin", *SEARCHES)]
        who = f"{type(self).__name__} with family={self._family.name!r}"
        return read_level(argument, given, rules, who, self._sample)

    def _path(
        self, projected: StandardizedDesign, penalty: Penalty, lams: Floats
    ) -> tuple[Path, Floats]:
        if not isinstance(projected, LikelihoodDesign):
            return super()._path(projected, penalty, lams)
        path, fits = exact_path(projected, penalty, lams)
        space = Coordinates(projected.base, projected.keep, projected.cols)
        return path, projected.coefficients(space.index(fits))
