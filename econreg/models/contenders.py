"""The entries that `evaluate` compares: models with their options, and fitted results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.family import BoundedFamily
from econreg.models.base import Model
from econreg.results.base import Results
from econreg.results.recording import Origin
from econreg.results.sparse import SparseResults

#: A model, alone or with the options of its ``fit``; or results.
Entry: TypeAlias = Model | tuple[Model, Mapping[str, Any]] | Results

#: Beside the options of ``fit``, either of these asks for least squares on the selected columns.
_POST = ("post_lasso", "post")


@dataclass(frozen=True)
class Contender:
    """How to fit one entry, and its results if it came fitted. Loaded ones have no ``origin``."""

    origin: Origin | None
    results: Results | None = None

    @property
    def kind(self) -> str:
        """Its label in a list."""
        if self.results is not None:
            return self.results.title
        assert self.origin is not None
        return "Post-lasso" if self.origin.post_lasso else type(self.origin.model).__name__

    @property
    def family(self) -> BoundedFamily | None:
        """``None`` for least squares."""
        return (self.results or (self.origin and self.origin.model))._family  # type: ignore[union-attr]

    def fitted(self) -> Results:
        """Its fit to all its own rows."""
        if self.results is not None:
            return self.results
        assert self.origin is not None
        model, options, post_lasso = self.origin
        results = model.fit(**options)
        if not post_lasso:
            return results
        if not isinstance(results, SparseResults):
            raise EconregError(
                f"This {type(model).__name__} selects no columns, so it has no post-lasso. Use "
                "er.lasso."
            )
        return results.post_lasso()


def _contender(entry: Any) -> Contender:
    model, options = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, {})
    if isinstance(entry, Results):
        contender, layout = Contender(entry._origin, entry), entry._layout
    elif isinstance(model, Model) and isinstance(options, Mapping):
        own = {name: value for name, value in options.items() if name not in _POST}
        origin = Origin(model, own, any(options.get(name) for name in _POST))
        contender, layout = Contender(origin), model._layout
    else:
        raise EconregError(
            "evaluate takes a list or dict of models, such as er.lasso(formula, data); of pairs "
            "(model, {'lam': 'cv'}) with the options of fit; or of results, such as "
            f"model.fit().post_lasso(). It was given a {type(entry).__name__}."
        )
    if layout.treatment:
        raise EconregError(
            f"{contender.kind} estimates effects and is not built to predict. Evaluate a model "
            "such as er.lasso instead."
        )
    return contender


def read_contenders(models: Iterable[Entry] | Mapping[Any, Entry] | Entry) -> dict[Any, Contender]:
    """Each entry, under the label of its row in the table."""
    if isinstance(models, Mapping):
        contenders = {label: _contender(entry) for label, entry in models.items()}
    else:
        each = [_contender(entry) for entry in (models if np.iterable(models) else [models])]
        kinds = [contender.kind for contender in each]
        labels = [k if kinds.count(k) == 1 else f"{k} ({i + 1})" for i, k in enumerate(kinds)]
        contenders = dict(zip(labels, each, strict=True))
    if not contenders:
        raise EconregError("evaluate takes a list or dict of models, and this one is empty.")
    return contenders
