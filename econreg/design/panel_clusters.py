"""The clusters that ``panel=`` implies where the user names none."""

from __future__ import annotations

from econreg.design.usable_rows import UsableRows
from econreg.formula.model_terms import ModelTerms
from econreg.frames.labels import cross
from econreg.sample.dependence import count_blocks


def cluster_by_unit(model: ModelTerms, usable: UsableRows) -> None:
    """Make a panel's units its clusters, unless blocks of time serve better.

    They do for a single unit, and where they outnumber units that are absorbed. Blocks cannot see
    the lasting differences between units that are not. `with_serial_clusters` then makes them.
    """
    if model.unit is None or model.time is None or model.clusters:
        return
    units = usable.group((model.unit,))
    count = len(units.levels)
    if count < 2:
        return
    if count < count_blocks(len(usable.group((model.time,)).levels)):
        for effect in map(usable.group, model.effects):
            if len(cross([units, effect]).levels) == len(effect.levels):  # it spans the units
                return
    model.clusters = [(model.unit,)]
    model.notes.append(
        f"Given panel= and no cluster=, errors may be correlated within each of the {count:,} "
        f"levels of {model.registry.name((model.unit,))}."
    )
