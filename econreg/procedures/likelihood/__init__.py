"""Logit and Poisson regression without a penalty: the fit, its tests and its marginal effects."""
