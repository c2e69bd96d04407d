"""Which approximations the leverage corrections may make. This depends on sizes alone.

The thresholds are econreg's own trade of time against accuracy. docs/standard_errors.md gives the
largest change that each approximation was found to make in an interval.
"""

from __future__ import annotations

from dataclasses import dataclass

#: From this many rows on, leverages that are bounded to be slight are not worked out.
LARGE_SAMPLE = 50_000


@dataclass(frozen=True)
class Strategy:
    """How exactly the jackknife, and types 2 and 3, are computed.

    Attributes
    ----------
    light_clusters_by_row
        Whether a cluster whose leverages sum to under `leverage.LIGHT` is corrected row by row.
    skip_slight_effects, fewest_bounded_cells
        Whether effects are left out of a unit's leverage if they are surely `absorbed.SLIGHT`.
        Clusters that meet the effects in fewer cells than this are exact, which is as quick.
    bound_cheap_df
        Whether degrees of freedom that are cheap still come from their lower bound, where that
        widens an interval by under 0.01%. Costly ones do wherever it is under 0.5%.
    cheap_flops, max_joint_flops
        The multiplications up to which degrees of freedom count as cheap, and beyond which those
        of a joint test always come from their bound.
    most_paired
        The most units whose links through the effects enter ``tr W^2``, pair by pair.
    most_shock_entries
        The most clusters times levels for which `common_shocks` solves the effects exactly.
    few_cells, most_root_cells
        A cluster that meets the effects in up to ``few_cells`` cells is corrected by eigenvectors,
        which then take no longer than iteration. CR2 always needs them, and is refused beyond
        ``most_root_cells``, where they take about five seconds.
    influential
        Where the effects' leverage comes from a sketch, a unit with more than this leverage from
        the regressors is still exact. Each regressor has at most ``1 / influential`` such units.
    """

    light_clusters_by_row: bool = False
    skip_slight_effects: bool = False
    fewest_bounded_cells: int = 25_000
    bound_cheap_df: bool = False
    cheap_flops: float = 1e9
    max_joint_flops: float = 2e10
    most_paired: int = 1000
    most_shock_entries: int = 2_000_000
    few_cells: int = 100
    most_root_cells: int = 3000
    influential: float = 0.02


def choose_strategy(nobs: int) -> Strategy:
    """The strategy for a sample of this many rows."""
    large = nobs >= LARGE_SAMPLE
    return Strategy(light_clusters_by_row=large, skip_slight_effects=large, bound_cheap_df=large)
