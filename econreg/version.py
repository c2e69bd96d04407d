"""The version of the package, which citations and saved files state."""

__version__ = "0.3.0"
