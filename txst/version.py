"""The release that this code is, or will become."""

VERSION = "0.3.0"
