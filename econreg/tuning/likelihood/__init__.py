"""Penalized logit and Poisson: their fits and paths, and the rules that choose a penalty."""
