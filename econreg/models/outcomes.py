"""Building and fitting a model for each of several outcomes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from econreg.errors import EconregError
from econreg.results.outcomes import ResultsByOutcome
from econreg.sample.dependence import with_serial_clusters
from econreg.sample.layout import Design
from econreg.sample.outcomes import samples_of
from econreg.sample.sample import Sample


class SeveralOutcomes(EconregError):
    """Stops a constructor, which is written for one outcome, so that it can be run for each."""

    def __init__(self, built: list[tuple[Design, Sample]]) -> None:
        super().__init__("This model takes one outcome at a time.")
        self.built = built


@contextmanager
def _naming(outcome: str) -> Iterator[None]:
    try:
        yield
    except EconregError as error:
        error.args = (f"For the outcome {outcome}: {error}",)
        raise


def read_each(read: Callable[[int], Design]) -> list[tuple[Design, Sample]]:
    """The design and sample of each outcome. ``read`` builds the design of one, by its number."""
    first, built = read(0), dict[str, tuple[Design, Sample]]()
    for which, outcome in enumerate(first.outcomes):
        if outcome not in built:
            with _naming(outcome):
                design = read(which) if which else first
            group = [with_serial_clusters(each) for each in (design, *design.alike)]
            for each, sample in zip(group, samples_of(group), strict=True):
                built[each.layout.endog] = each, sample
    return [built[outcome] for outcome in first.outcomes]


def for_each(items: Mapping[str, Any], function: Callable[[Any], Any]) -> ResultsByOutcome:
    """Apply a function to each outcome's item. A refusal says which outcome it concerns."""
    found = {}
    for outcome, item in items.items():
        with _naming(outcome):
            found[outcome] = function(item)
    return ResultsByOutcome(found)
