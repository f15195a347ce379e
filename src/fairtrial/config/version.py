"""The release, for a manuscript to cite."""

VERSION = "0.2.0"
