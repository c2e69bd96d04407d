"""Instrumental variables on given columns: the estimates, their intervals and their tests."""
