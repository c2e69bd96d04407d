"""The user's own scikit-learn learners, for the predictions that cross-fitting needs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.frames.columns import is_binary
from econreg.sample.sample import Sample
from econreg.typing import Bools, Floats, Ints

_PAIR = "learners= takes a pair of scikit-learn estimators, (regressor, classifier)"


class Learners(NamedTuple):
    """Unfitted copies of a regressor, and of a classifier for what is 0 or 1."""

    regressor: Any
    classifier: Any

    @classmethod
    def read(cls, given: Any, sample: Sample) -> Learners:
        sample.layout.require_memory("learners=")
        try:
            from sklearn.base import clone
        except ImportError as error:
            raise EconregError('learners= needs: pip install "econreg[sklearn]".') from error
        try:
            learners = cls(*map(clone, given))
        except (TypeError, RuntimeError) as error:
            raise EconregError(f"{_PAIR}, such as (Ridge(), LogisticRegression()).") from error
        for learner, method in zip(learners, ("predict", "predict_proba"), strict=True):
            if not hasattr(learner, method):
                raise EconregError(f"{_PAIR}, but {_name(learner)} has no {method}.")
            if sample.layout.weights and _weights_argument(learner) is None:
                raise EconregError(
                    f"{_name(learner)} takes no sample_weight, so it cannot use the weights "
                    f"{sample.layout.weights}. Choose a learner that does."
                )
        return learners

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(_name, self))

    def predict(
        self, sample: Sample, cols: Ints, target: Floats, train: Bools, test: Bools, seed: int,
        classify: bool,
    ) -> Floats:  # fmt: skip
        """Learn the mean of ``target`` given ``cols`` on some rows, and predict it on others."""
        from sklearn import config_context
        from sklearn.base import clone

        whole, y = sample.whole(), target[train]
        if not len(cols) or y.min() == y.max():
            return np.full(test.sum(), np.average(y, weights=whole.weights[train]))
        learner = clone(self.classifier if classify else self.regressor)
        unseeded = (key for key, value in learner.get_params().items() if value is None)
        learner.set_params(**{k: seed for k in unseeded if k.split("__")[-1] == "random_state"})
        options = {str(_weights_argument(learner)): whole.weights[train]} if whole.weighted else {}
        by_chance = classify or _is_classifier(learner)
        if by_chance and not is_binary(target):
            raise EconregError(f"{_PAIR}, but the first, {_name(learner)}, is a classifier.")
        try:
            with config_context(enable_metadata_routing=False):
                learner.fit(whole.subset(train).raw(cols), y, **options)
                x = whole.subset(test).raw(cols)
                found = learner.predict_proba(x)[:, 1] if by_chance else learner.predict(x)
            found = np.asarray(found, float).reshape(len(x))
        except (ValueError, TypeError) as error:
            raise EconregError(
                f"{_name(learner)} failed on an array of the {len(cols):,} coded controls: {error}"
            ) from error
        if not np.isfinite(found).all():
            raise EconregError(f"{_name(learner)} predicted values that are not finite.")
        return found


def _is_classifier(learner: Any) -> bool:
    return hasattr(learner, "predict_proba")


def _name(learner: Any) -> str:
    """The class of the estimator, or of a pipeline's last step."""
    return _name(learner.steps[-1][1]) if hasattr(learner, "steps") else type(learner).__name__


def _weights_argument(learner: Any) -> str | None:
    """The keyword by which ``fit`` takes weights. Pipelines and searches pass keywords on."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(learner, "steps"):
        step, last = learner.steps[-1]
        return (inner := _weights_argument(last)) and f"{step}__{inner}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    wrapped = getattr(learner, "estimator", getattr(learner, "regressor", None))
    return None if wrapped is None else _weights_argument(wrapped)
