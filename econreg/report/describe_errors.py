"""How standard errors are described."""

from __future__ import annotations

from econreg.errors import counted
from econreg.inference.cov_types import CovType
from econreg.report.description import Description
from econreg.report.format import series
from econreg.report.methods_text import Paragraph
from econreg.sample.layout import Layout


def describe_errors(description: Description, kind: CovType) -> None:
    """Add the covariance to a description."""
    layout, text = description.layout, Paragraph()
    description.clustered = kind.clustered(layout)
    description.facts.append(("Covariance Type", kind.name))
    description.rows["Standard errors"] = errors_cell(kind.describe())
    description.caveats[:0] = error_caveats(kind, layout)
    text.add(_sentence(text, kind, layout))
    if not kind.use_t:
        text.add(_NORMAL)
    description.inference.sentences[:0] = text.sentences
    description.inference.cited[:0] = text.cited


_NORMAL = "Tests and intervals use the normal distribution."


def errors_cell(cov_type: str) -> str:
    return "classical" if cov_type == "nonrobust" else cov_type


def error_caveats(kind: CovType, layout: Layout) -> list[str]:
    """What a reader could not tell from the name of the standard errors."""
    notes = [] if kind.use_t else [_NORMAL]
    if layout.clusters and not kind.clustered(layout):
        notes.append(f"The standard errors ignore the clusters ({' and '.join(layout.clusters)}).")
    advice = " In a panel, name the unit in cluster=." if layout.periods < layout.nobs else ""
    if kind.adjusted and layout.time_blocks:
        notes.append(f"The errors are taken to be independent between blocks of time.{advice}")
    elif kind.adjusted and layout.periods > 1 and not layout.clusters:
        notes.append(f"The errors are taken to be independent over time.{advice}")
    return notes


def _sentence(text: Paragraph, kind: CovType, layout: Layout) -> str:
    name = kind.name
    if name == "nonrobust":
        return "Standard errors are the classical ones, for errors of one variance."
    if name == "HAC":
        work = text.work("driscoll_kraay" if 0 < layout.periods < layout.nobs else "newey_west")
        return f"Standard errors are those of {work}, with {counted(kind.maxlags, 'lag')}."
    if name == "jackknife":
        form = (
            f"the adjusted jackknife of {text.work('jackknife')}, with his scale adjustment "
            "inside the standard error, and none reported for an estimate that rests on one "
            f"{'cluster' if layout.clusters else 'row'}"
        )
    else:
        form = f"the {name} estimator {text.aside(_SOURCES[name])}"
    if name in ("HC2", "CR2") and kind.use_t:
        form += f" with the degrees of freedom of {text.work('bell_mccaffrey')}"
    if name.startswith("HC") or not layout.clusters:
        return f"Standard errors are robust to heteroskedasticity, using {form}."
    by = series([f"{way} ({counted(size, 'cluster')})" for way, size in layout.clusters.items()])
    if len(layout.clusters) > 1:
        form += f", combining the two ways after {text.work('two_way_cluster')}"
    sentence = f"Standard errors are clustered by {by}, using {form}."
    if kind.adjusted:
        sentence += " The scale is raised wherever shocks common to a cluster make it too small."
    return sentence


_SOURCES = {
    "HC0": "white",
    **dict.fromkeys(("HC1", "HC2", "HC3"), "mackinnon_white"),
    **dict.fromkeys(("CR0", "CR1"), "liang_zeger"),
    **dict.fromkeys(("CR2", "CR3"), "bell_mccaffrey"),
}
