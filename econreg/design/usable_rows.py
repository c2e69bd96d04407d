"""From a partition to a block of rows, and the frame that is a single partition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from econreg.design.coding import Part, Reads, Recipe
from econreg.design.learn import Findings
from econreg.design.matrix import fill
from econreg.errors import EconregError
from econreg.formula.factors import Term
from econreg.frames.frame import Frame
from econreg.frames.labels import UNSEEN, Levels
from econreg.limits import refusing
from econreg.sample.rows import Block, MemoryRows, Rows
from econreg.typing import Ints


def _known(part: Part, term: Term, levels: Levels) -> Ints:
    labels = part.group(term)
    codes = labels.among(levels)
    if codes is not labels.codes and codes.min() == UNSEEN:
        raise EconregError(
            f"{part.recipe.factors[term[0]].name} differs in type between partitions, or in its "
            "values between passes. Give it one type, write the frame to parquet and read that."
        )
    return codes


@dataclass(frozen=True)
class BlockBuilder:
    """Makes a partition's block. It holds no data, so it can be sent to workers."""

    recipe: Recipe
    reads: Reads
    outcome: int
    weights: int | None
    clusters: list[Term]
    time: int | None

    def part(self, data: Frame | pd.DataFrame) -> Part:
        """Find the usable rows."""
        table = data if isinstance(data, Frame) else Frame(data)
        weights = None if self.weights is None else self.recipe.factors[self.weights].column
        with refusing("The data cannot be read; check the types of its columns"):
            return Part(table, self.recipe, self.reads, weights)

    def block(self, part: Part, start: int = 0) -> Block:
        """Code the usable rows, once the recipe is complete."""
        recipe = self.recipe
        with refusing("The design matrix cannot be built"):
            codes = {f: _known(part, (f,), levels) for f, levels in recipe.levels.items()}
            groups = {
                term: _known(part, term, recipe.groups[term])
                for term in {*self.clusters, *recipe.effects}
            }
            time = None
            if self.time is not None and recipe.times is not None:
                time = _known(part, (self.time,), recipe.times)
            return Block(
                y=np.array(part.numbers(self.outcome)),
                x=fill(part, codes),
                weights=None if self.weights is None else np.array(part.numbers(self.weights)),
                clusters=tuple(groups[term] for term in self.clusters),
                effects=tuple(groups[term] for term in recipe.effects),
                time=time,
                start=start,
            )


class MemorySource:
    """A pandas frame, whose columns are read and whose terms are computed only once."""

    def __init__(self, table: Frame, cutter: BlockBuilder) -> None:
        self.cutter, self.part = cutter, cutter.part(table)

    def ask(self, question: Callable[[Part], Findings]) -> Findings:
        """Put a question to the one partition."""
        return question(self.part)

    def rows(self, counts: list[int], width: int) -> Rows:
        """Return the coded rows."""
        part, block = self.part, self.cutter.block(self.part)
        return MemoryRows(block, part.index, part.rows, part.table.watch(block.x))
