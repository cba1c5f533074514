"""The code behind the `provision` command. Nothing here is a public API."""

__version__ = "0.2.0"
