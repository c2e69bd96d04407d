"""Standard errors corrected for leverage: the jackknife, HC2, HC3 and CR2."""
