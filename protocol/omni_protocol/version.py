import os

VERSION = "0.3.1"

# Raised only when a program written for the previous number would break.
PROTOCOL = 1


def build() -> tuple[int, ...]:
    """Orders installations. Two installs from git share a version, so the install time counts."""
    return (*map(int, VERSION.split(".")), int(os.stat(__file__).st_mtime))
