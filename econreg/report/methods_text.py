"""The methods paragraph of a paper, with the works that it cites."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from econreg.errors import counted, listing
from econreg.report.format import series
from econreg.report.references import REFERENCES, Reference
from econreg.sample.layout import Layout


@dataclass
class Paragraph:
    """Sentences. Works are recorded as the text names them, so text and list cannot disagree."""

    sentences: list[str] = field(default_factory=list)
    cited: list[Reference] = field(default_factory=list)

    def add(self, sentence: str) -> None:
        self.sentences.append(sentence)

    def work(self, work: str | Reference) -> str:
        """``Author (year)``, for a key of ``references.toml`` or a reference of one's own."""
        self.cited.append(REFERENCES[work] if isinstance(work, str) else work)
        return self.cited[-1].short

    def aside(self, *works: str | Reference) -> str:
        """``(Author year; Author year)``."""
        names = (self.work(work).replace("(", "").replace(")", "") for work in works)
        return f"({'; '.join(names)})"


def column_names(layout: Layout, cols: Iterable[int]) -> str:
    names = [layout.names[col] for col in cols]
    return series(names) if len(names) <= 6 else listing(names)


def write_kept(text: Paragraph, layout: Layout) -> None:
    if layout.keep:
        text.add(f"We do not penalize {column_names(layout, layout.keep)}.")


def write_least_squares(text: Paragraph, layout: Layout, names: Iterable[str], how: str) -> None:
    regressors = counted(sum(name != layout.intercept for name in names), "regressor")
    text.add(f"We regress {layout.endog} on {regressors} by {how} least squares.")


def write_specification_tests(text: Paragraph, subject: str) -> None:
    text.add(
        f"The specification tests{subject} are econreg's cross-fitted score forms of RESET "
        f"{text.aside('reset')} and of the link test {text.aside('link_test')}, averaged over "
        "random splits of the sample, not the original statistics."
    )


def methods(
    estimation: Paragraph, layout: Layout, inference: Paragraph
) -> tuple[str, tuple[Reference, ...]]:
    """The whole paragraph, and its references with the package first."""
    text = Paragraph([*estimation.sentences], [REFERENCES["econreg"], *estimation.cited])
    weights = f", weighted by {layout.weights}" if layout.weights else ""
    text.add(f"The sample has {counted(layout.nobs, 'observation')}{weights}.")
    if layout.effects:
        effects = [f"{name} ({counted(size, 'level')})" for name, size in layout.effects.items()]
        text.add(f"Fixed effects for {series(effects)} are absorbed.")
    text.sentences += inference.sentences
    text.add(f"Computations use the Python package econreg {text.aside('econreg')}.")
    return " ".join(text.sentences), tuple(dict.fromkeys([*text.cited, *inference.cited]))
