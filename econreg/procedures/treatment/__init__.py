"""Treatment effects with selected controls and instruments."""
