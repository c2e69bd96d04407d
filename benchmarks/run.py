"""Time every job beside its peers, and print Markdown tables.

Each contender runs alone in a fresh process with every core. R's peers need Rscript with glmnet,
doMC and fixest; adelie, which needs an older numpy, may be given an interpreter of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import designs
import numpy as np
from jobs import single
from targets import JOBS

HERE = Path(__file__).parent
OURS = ("arrays", "formula")


def breach(design, job, folder):
    """The largest breach of the lasso's optimality conditions, as a share of the penalty."""
    x, y = design["x"], design["y"]
    slopes = np.fromfile(folder / "slopes.bin").reshape(-1, x.shape[1])
    lams = (single(design) if job == "single" else design["lams"])[: len(slopes), None]
    residuals = y[:, None] - x @ slopes.T
    residuals -= residuals.mean(axis=0)
    gradient = 2 * (x.T @ residuals).T / designs.spread(x) / len(y)
    active = np.abs(gradient - lams * np.sign(slopes))
    return max((np.where(slopes != 0, active, np.abs(gradient) - lams) / lams).max(), 0.0)


def measure(contender, job, design, folder, options):
    """Seconds, peak megabytes beyond the data, and the breach; ``None`` if it could not run."""
    python = options.adelie_python if contender == "adelie" else sys.executable
    command = [python, HERE / "measure.py", contender, job, folder]
    if contender in ("glmnet", "fixest"):
        command = [options.rscript, HERE / "peers.R", job, folder]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=options.timeout
        )
    except (OSError, subprocess.SubprocessError) as error:
        print(
            f"{contender} failed on {job}: {getattr(error, 'stderr', None) or error}"[-400:],
            file=sys.stderr,
        )
        return None
    seconds, peak = map(float, done.stdout.split()[-2:])
    if np.isnan(seconds):
        return None
    return seconds, peak, breach(design, job, folder) if job.endswith(("path", "single")) else None


def row(job, name, found):
    title, peers, targets, judged = JOBS[job]
    target = f"{targets[name]}×" if targets[name] else ""
    ran = sorted((found[peer][0], peer) for peer in peers if found.get(peer))
    cells = [title, name, *(f"{found[way][0]:.3g}" if found[way] else "" for way in OURS)]
    if (mine := found[judged]) is None:
        return [*cells, "", "failed", target, "", ""]
    if not ran:
        return [
            *cells,
            ", ".join(f"{peer} none" for peer in peers),
            "",
            target,
            f"{mine[1]:.0f}",
            "",
        ]
    best, ratio = ran[0][1], ran[0][0] / mine[0]
    times = [f"{peer} {time:.3g}" for time, peer in ran]
    cells += [", ".join(times + [f"{peer} none" for peer in peers if not found.get(peer)])]
    if ratio < (targets[name] or 0):
        target += " (missed)"
    cells += [f"**{ratio:.1f}×**", target]
    off = "" if mine[2] is None else f"{mine[2]:.0e} / {found[best][2]:.0e}"
    return [*cells, f"{mine[1]:.0f} / {found[best][1]:.0f}", off]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="*", default=list(JOBS), choices=JOBS)
    parser.add_argument("--designs", nargs="*", default=list(designs.DESIGNS))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--no-features", action="store_true")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--adelie-python", default=sys.executable)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one contender")
    options, rows = parser.parse_args(), {}
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for name in options.designs:
        if not (jobs := [job for job in options.jobs if name in JOBS[job].targets]):
            continue
        try:
            design = designs.make(name)
        except FileNotFoundError as error:
            print(f"{name} is left out: {error}. Set ECONREG_REFERENCE.", file=sys.stderr)
        else:
            with tempfile.TemporaryDirectory() as folder:
                one = {"single": single(design)} if "single" in jobs else {}
                designs.save(design | one, Path(folder))
                for job in jobs:
                    contenders = [*OURS, *([] if options.no_peers else JOBS[job].peers)]
                    found = {c: measure(c, job, design, Path(folder), options) for c in contenders}
                    rows[list(JOBS).index(job), len(rows)] = cells = row(job, name, found)
                    print(*cells, sep=" | ", file=sys.stderr)
    print("| Job | Data | Arrays | Formula | Peers | Ratio | Target | Peak MB | Off optimal |")
    print("|---" * 9 + "|")
    for key in sorted(rows):
        print("| " + " | ".join(rows[key]) + " |")
    if not options.no_features:
        sys.stdout.flush()
        for script in ("features.py", "limits.py"):
            subprocess.run([sys.executable, HERE / script], check=True)


if __name__ == "__main__":
    main()
