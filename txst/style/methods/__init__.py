"""The training methods, a folder each. A new one also needs a row in table.py and a profile in ../profiles.py."""
