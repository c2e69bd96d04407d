"""The cross-fitted score test behind the default RESET and quadratic tests."""
