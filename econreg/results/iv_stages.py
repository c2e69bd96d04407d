"""The first stages and the reduced form of an IV fit, as least squares on the same rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.results.recording import LiveData
from econreg.results.regression import OLSResults
from econreg.sample.layout import Coder, Layout
from econreg.sample.rows import Block, mapped, part_of
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.solvers.rowwise import gather
from econreg.typing import Ints


def _narrowed(block: Block, cols: Ints, outcome: int) -> Block:
    y = gather(block.x, block.y, np.arange(len(block.y)), positions([outcome]), np.zeros(1))
    return replace(block, y=y[:, 0], x=part_of(block.x, cols=cols))


def _narrowed_layout(layout: Layout, cols: Ints, outcome: int) -> Layout:
    """The layout of some columns. The instruments are ``keep``, so that tables show them first."""
    place = {col: new for new, col in enumerate(cols.tolist())}

    def moved(some: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(place[col] for col in some if col in place)

    return replace(
        layout,
        endog=(*layout.names, layout.endog)[outcome],
        names=tuple(layout.names[col] for col in cols),
        formula=None,
        intercept_at=int(np.searchsorted(cols, layout.intercept_at)),
        keep=moved(layout.instruments),
        treatment=(),
        instruments=(),
        from_treatment=(),
        margins=(),
        bases=moved(layout.bases),
        terms={term: moved(own) for term, own in layout.terms.items() if moved(own)},
        rounding=tuple(layout.rounding[col] for col in cols if layout.rounding),
    )


def stage_fit(
    sample: Sample, coder: Coder, outcome: int, regressors: Ints, kind: CovType
) -> OLSResults:
    """OLS of one column on the exogenous ``regressors``. Predictions need no treatment."""
    coder, cols = coder.without(positions(sample.layout.treatment))
    if outcome != sample.y:
        coder = replace(coder, endog=None)  # type: ignore[type-var]
    sample.check_unchanged()
    rows = mapped(sample.rows, partial(_narrowed, cols=cols, outcome=outcome))
    own = Sample(
        rows, _narrowed_layout(sample.layout, cols, outcome), sample.groups, sample.absorber
    )
    return OLSResults._of(LiveData(None, own, coder), np.searchsorted(cols, regressors), kind)
