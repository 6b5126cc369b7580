"""The release that this is."""

__version__ = "0.4.0"
