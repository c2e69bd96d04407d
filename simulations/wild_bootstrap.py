"""Print the bootstrap's table in docs/simulations.md: ``python -m simulations.wild_bootstrap``."""

from __future__ import annotations

import numpy as np
import pandas as pd

import econreg as er
from simulations.designs import Data, Design
from simulations.measures import SIZE, Measure, rejects
from simulations.rates import print_table

CELLS = {
    "5 clusters": Design(100, 3, clusters=5),
    "7 unequal clusters": Design(140, 3, clusters=7, unequal=True),
    "10 unequal clusters, weights": Design(200, 3, clusters=10, unequal=True, weights=True),
    "20 clusters, skewed regressors, hard errors": Design(
        300, 3, clusters=20, unequal=True, skewed=True, errors="hard", treatment="skewed"
    ),
    "12 unequal clusters, 6 treated": Design(
        240, 3, clusters=12, unequal=True, treatment="cluster trial"
    ),
    "20 clusters, one with half of the rows": Design(300, 3, clusters=20, huge=True),
    "Two effects, 15 units": Design(150, 3, periods=10, effects=2),
    "Double lasso, 12 clusters": Design(200, 30, clusters=12),
}


class Fits:
    """The default fit to one sample, by least squares or, with many controls, double lasso."""

    def __init__(self, design: Design, data: Data) -> None:
        exog = pd.DataFrame(data.x).add_prefix("x").assign(d=data.d[:, 0])
        if len(data.x.T) > 10:
            self.model = er.DoubleLasso(data.y, exog, treatment="d", **data.options)
        else:
            self.model = er.OLS(data.y, exog, **data.options)
        self.fit, self.effect = self.model.fit(), design.effect

    def bootstrap(self, kind: str) -> float:
        return rejects(self.fit.wild_bootstrap("d", self.effect, draws=999, kind=kind))

    def t_test(self, **options: str) -> float:
        fit = self.model.fit(**options) if options else self.fit
        return float(np.squeeze(fit.t_test({"d": self.effect}).pvalue) < 0.05)


MEASURES = {
    "WCR31": Measure(lambda f: f.bootstrap("WCR31"), SIZE),
    "WCR11": Measure(lambda f: f.bootstrap("WCR11")),
    "Jackknife": Measure(lambda f: f.t_test(), SIZE),
    "CR1": Measure(lambda f: f.t_test(cov_type="CR1")),
}

if __name__ == "__main__":
    print_table(CELLS, Fits, MEASURES, {"n": "n", "p": "p"})
