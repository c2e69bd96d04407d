"""The command line of a simulation that has its own fits and one table."""

from __future__ import annotations

import argparse
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from simulations.measures import Measure, simulate
from simulations.run import shown


def print_table(
    cells: Mapping[str, Any], fits: Callable[..., Any], measures: dict[str, Measure],
    sizes: Mapping[str, str],
) -> None:  # fmt: skip
    """Run as a command. ``sizes`` names the designs' attributes that have columns."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--design", default="", help="only rows whose label holds this text")
    options = parser.parse_args()
    print(f"| Design | {' | '.join([*sizes, *measures])} |")
    print("|---|" + "--:|" * (len(sizes) + len(measures)))
    for label, design in cells.items():
        if options.design.lower() in label.lower():
            seed = options.seed, zlib.crc32(label.encode())
            found = simulate(design, list(measures), options.draws, seed, fits, measures)
            figures = [str(getattr(design, name)) for name in sizes.values()]
            figures += [shown(m, r, measures) if r.answered else "" for m, r in found.items()]
            print(f"| {label} | {' | '.join(figures)} |", flush=True)
