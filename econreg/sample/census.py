"""FORMER NAME of a limit in `group_counts`."""

from econreg.sample.group_counts import MOST_CELLS as MOST_CELLS
