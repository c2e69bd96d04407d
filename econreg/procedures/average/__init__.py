"""Average effects of a binary treatment: ATE and ATT and, with an instrument, LATE and LATT."""
