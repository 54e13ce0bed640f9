"""The release that this code is, or will become."""

VERSION = "0.2.0"
