"""Runs the same steps in the vendor's own program and through omni, and compares the two."""
