"""Time one contender on one design, in a process of its own. Prints seconds and megabytes."""

import statistics
import sys
import time
import warnings
from pathlib import Path

import designs
import numpy as np
from targets import prepare


def clock(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def median_time(function, first):
    """The median of 3 to 15 more runs. A job whose ``first`` took over 3 seconds runs only once."""
    if first > 3:
        return first
    return statistics.median(clock(function) for _ in range(int(np.clip(1 / first, 3, 15))))


def resident(field):
    """Megabytes of memory in use now (``VmRSS``) or at the peak (``VmHWM``). Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def few_rows(design):
    """A small design, which loads and compiles what a contender needs before it is timed."""
    rows = slice(None, None, max(len(design["y"]) // 1000, 1))
    few = {
        name: a if name in ("lams", "single") else a[rows]
        for name, a in design.items()
        if name != "x"
    }
    if (x := design.get("x")) is not None:
        few["x"] = x[:, :120][rows]
        if isinstance(x, np.ndarray):
            few["x"] = np.random.default_rng(0).standard_normal(few["x"].shape)
        else:
            few["x"] = few["x"][:, np.flatnonzero(designs.spread(few["x"]))]
    for name in ("firm", "year", "s", "t", "g", *designs.CENSUS_LEVELS):
        if name in few:
            few[name] = few[name] % 7
    if "lams" in few:
        few["lams"] = np.maximum(few["lams"], few["lams"][0] / 10 * np.linspace(1, 0.5, 100))
    return few


def main(contender, job, folder):
    warnings.simplefilter("ignore")
    design = designs.load(Path(folder))
    if (function := prepare(contender, job, design)) is None:  # it has no such interface
        return print("nan nan")
    if contender != "hdmpy":
        prepare(contender, job, few_rows(design))()
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    slopes = function()
    first, peak = time.perf_counter() - start, resident("VmHWM") - before
    if job.endswith(("path", "single")):
        np.ascontiguousarray(slopes).tofile(Path(folder) / "slopes.bin")
    if first > 3 and contender in ("arrays", "formula"):  # a large design may need other kernels
        first = clock(function)
    print(median_time(function, first), peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
