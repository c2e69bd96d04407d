"""Figures for papers. Each function draws on the ``ax`` it is given, or a new one, and returns it.

They need matplotlib, which is imported only when one is called: ``pip install "econreg[plot]"``.
"""

from econreg.plot.confounding import robustness
from econreg.plot.estimates import coefficients, sensitivity
from econreg.plot.events import event_study
from econreg.plot.fit import residuals, scree
from econreg.plot.paths import path
from econreg.plot.propensities import overlap
from econreg.plot.tuning import bias_variance, cv

__all__ = [
    "bias_variance",
    "coefficients",
    "cv",
    "event_study",
    "overlap",
    "path",
    "residuals",
    "robustness",
    "scree",
    "sensitivity",
]
