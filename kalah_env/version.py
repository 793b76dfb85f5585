"""The release. Packaging and every stored result read it from here."""

__version__ = "0.2.0"
