"""Print the tables of docs/simulations.md: ``python -m simulations.run``."""

from __future__ import annotations

import argparse
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain

import numpy as np

from simulations.cells import TABLES, Cell
from simulations.measures import MEASURES, Measure, Rate, simulate


def run(cell: Cell, draws: int, seed: int = 0) -> dict[str, Rate]:
    """A cell's rates. It has a random stream of its own, whichever others are run."""
    name = f"{cell.label} {cell.design.n} {cell.design.p}"
    return simulate(cell.design, cell.measures, draws, (seed, zlib.crc32(name.encode())))


def shown(measure: str, rate: Rate, known: dict[str, Measure] = MEASURES) -> str:
    """A percentage, bold if off target; the median length; the draws that answered, if not all."""
    if not rate.answered:
        return "none"
    text, target = f"{100 * rate.share:.1f}", known[measure].target
    if target and not target[0] <= rate.share <= target[1]:
        text = f"**{text}**"
    if not np.isnan(rate.length):
        text += " (∞)" if np.isinf(rate.length) else f" ({rate.length:#.3g})"
    return text if rate.answered == rate.draws else f"{text} [{rate.answered}]"


def table(cells: list[Cell], found: Iterator[dict[str, Rate]]) -> Iterator[str]:
    """The lines of one table, each as soon as it is known."""
    columns, ratios = list(dict.fromkeys(m for cell in cells for m in cell.measures)), []
    yield f"| Design | n | p | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * (2 + len(columns))
    for cell, rates in zip(cells, found, strict=False):
        figures = [shown(name, rates[name]) if name in rates else "" for name in columns]
        yield f"| {cell.label} | {cell.design.n} | {cell.design.p} | {' | '.join(figures)} |"
        if {"Default", "Double selection"} <= set(rates):
            ratios.append(rates["Default"].length / rates["Double selection"].length)
    if ratios:
        ratio = f"{np.median(ratios):.2f}"
        yield f"\nIn the median row, the default is {ratio} times as long as double selection."


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", default="", help="only tables whose title holds this text")
    parser.add_argument("--design", default="", help="only rows whose label holds this text")
    parser.add_argument("--skip", action="append", default=[], choices=MEASURES, metavar="COLUMN")
    parser.add_argument("--jobs", type=int, default=1, help="processes; set OMP_NUM_THREADS=1")
    options = parser.parse_args(arguments)
    tables = {
        title: [
            cell._replace(measures=tuple(m for m in cell.measures if m not in options.skip))
            for cell in every
            if options.table.lower() in title.lower()
            and options.design.lower() in cell.label.lower()
            and getattr(cell.design, "available", True)
        ]
        for title, every in TABLES.items()
    }
    each = partial(run, draws=options.draws, seed=options.seed)
    with ProcessPoolExecutor(options.jobs) as pool:
        found = (pool.map if options.jobs > 1 else map)(each, chain(*tables.values()))
        for title, cells in tables.items():
            if cells:
                print(f"### {title}\n")
                for line in table(cells, found):
                    print(line, flush=True)
                print()


if __name__ == "__main__":
    main()
