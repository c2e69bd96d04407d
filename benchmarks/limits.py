"""Check the limits on growth with the rows, and on a summary's time. Prints a Markdown table."""

import argparse
import tracemalloc

import numpy as np
from features import median

import econreg as er

MOST_GROWTH, MOST_SUMMARY_FITS, SUMMARY_SECONDS = 12, 10, 1


def fits(n):
    """Each job's fit. Workers have ten rows each, and move to any firm or only to nearby ones."""
    rng = np.random.default_rng(0)
    x, worker, firms = rng.standard_normal((n, 20)), np.arange(n) // 10, n // 100
    y = x[:, :5].sum(axis=1) + rng.standard_normal(n)
    anywhere = rng.integers(firms, size=n)
    nearby = (worker // 10 + rng.integers(3, size=n)) % firms
    return {
        "OLS": lambda: er.OLS(y, x).fit(),
        "OLS, clustered": lambda: er.OLS(y, x, cluster=anywhere).fit(),
        "OLS, well-linked effects": lambda: er.OLS(y, x, absorb=[worker, anywhere]).fit(),
        "OLS, effects in a chain": lambda: er.OLS(y, x, absorb=[worker, nearby]).fit(),
        "Plug-in lasso": lambda: er.Lasso(y, x).fit(),
        "10-fold CV lasso": lambda: er.Lasso(y, x).fit(lam="cv"),
        "Double lasso": lambda: er.DoubleLasso(y, x, treatment="x1").fit(),
    }


def costs(fit):
    """The seconds of a warm fit, and its peak of memory in arrays."""
    fit()
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([median(dict, lambda _: fit()), peak])


def marked(ratio, is_missed):
    return f"{ratio:.1f}× (missed)" if is_missed else f"{ratio:.1f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the larger sample")
    rows = parser.parse_args().rows
    small, large = fits(rows // 10), fits(rows)
    print(f"\n| Job | Time, {rows:,} rows over a tenth | Memory, likewise | Summary over fit |")
    print("|---" * 4 + "|")
    for name, fit in large.items():
        small[name]().summary()  # which compiles what a summary needs
        cost = costs(fit)
        cells = [marked(growth, growth > MOST_GROWTH) for growth in cost / costs(small[name])]
        summary = median(fit, lambda result: str(result.summary()))
        allowed = max(MOST_SUMMARY_FITS * cost[0], SUMMARY_SECONDS)
        print("|", " | ".join([name, *cells, marked(summary / cost[0], summary > allowed)]), "|")


if __name__ == "__main__":
    main()
