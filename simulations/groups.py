"""What the group lasso's plug-in rule selects: ``python -m simulations.groups [draws]``."""

from __future__ import annotations

import sys
import zlib

import numpy as np
import pandas as pd

import econreg as er

LEVELS = (2, 3, 3, 5, 5, 5, 8, 8, 12, 20)
TERMS = " + ".join(
    [*(f"C(f{j})" for j in range(len(LEVELS))), *(f"bs(x{j}, df=4)" for j in range(5))]
)
#: The rows, the kind of error, what is absorbed, and the model's options.
DESIGNS = {
    "Normal errors": (500, "normal", "", {}),
    "Few rows": (150, "normal", "", {}),
    "Many rows": (5000, "normal", "", {}),
    "Unequal variances": (500, "unequal", "", {}),
    "Skewed errors": (500, "skewed", "", {}),
    "Weights": (500, "normal", "", {"weights": "w"}),
    "50 clusters": (1000, "clustered", "", {"cluster": "firm"}),
    "Unit effects, 2 periods": (1000, "normal", " | unit", {}),
}


def draw(rng: np.random.Generator, n: int, errors: str) -> pd.DataFrame:
    """Ten unbalanced factors and five regressors, with an outcome of ``noise`` and a ``signal``."""
    firm = np.arange(n) % 50
    data = {"firm": firm, "unit": np.arange(n) // 2, "w": rng.lognormal(0, 0.7, n)}
    shared = (errors == "clustered") & (rng.random(n) < 0.5)  # rows that take their firm's values
    for j, levels in enumerate(LEVELS):
        shares = 1 / np.arange(1, levels + 1)
        own = rng.choice(levels, n, p=shares / shares.sum())
        data[f"f{j}"] = np.where(shared, own[firm], own)
    for j, own in enumerate(rng.uniform(-1, 1, (5, n))):
        data[f"x{j}"] = np.where(shared, own[firm], own)
    e = rng.standard_normal(n)
    noise = {
        "normal": e,
        "unequal": e * (0.3 + np.abs(data["x1"]) + (data["f4"] > 2)),
        "skewed": rng.exponential(size=n) - 1,
        "clustered": e + rng.standard_normal(50)[firm],
    }[errors]
    noise = noise / noise.std()
    parts = (data["f3"] % 2, data["x0"] ** 2)
    signal = noise + sum(0.4 * part / part.std() for part in parts)
    return pd.DataFrame(data).assign(noise=noise, signal=signal)


def rates(label: str, draws: int) -> np.ndarray:
    """How often noise selects anything, at c = 1 too, and both real groups or another are found."""
    n, errors, effects, options = DESIGNS[label]
    rng, found = np.random.default_rng(zlib.crc32(label.encode())), []
    real = {"C(f3)", "bs(x0, df=4)"}
    for _ in range(draws):
        data = draw(rng, n, errors)
        null, signal = (
            er.group_lasso(f"{outcome} ~ {TERMS}{effects}", data, **options)
            for outcome in ("noise", "signal")
        )
        noise = [bool(null.fit(lam=rule).selected) for rule in (er.Plugin(c=1), "plugin")]
        chosen = {name.partition("[")[0] for name in signal.fit().selected}
        found.append([*noise, real <= chosen, bool(chosen - real)])
    return np.mean(found, axis=0)


def main(draws: int = 300) -> None:
    print("| Design | n | γ | Noise, c = 1 | Noise | Finds both | Takes another |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for label, (n, _, _, options) in DESIGNS.items():
        gamma = 0.1 / np.log(50 if "cluster" in options else n)
        figures = " | ".join(f"{100 * rate:.1f}" for rate in (gamma, *rates(label, draws)))
        print(f"| {label} | {n} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
