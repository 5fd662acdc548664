"""Recognising ignored files that tools write all the time, so that a change to one is no news."""

import os

_CACHES = {
    *(b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache", b".hypothesis", b".tox"),
    *(b".venv", b"venv", b"node_modules", b".cache", b".gradle", b".next", b".turbo"),
    *(b".eslintcache", b".DS_Store"),
}
_OUTPUT = {b"build", b"dist", b"target", b"obj", b"coverage", b".coverage", b"htmlcov", b"logs"}
_OUTPUT_SUFFIXES = {
    *(b".log", b".pid", b".swp", b".o", b".a", b".d", b".so", b".class", b".pyc"),
    *(b".egg-info", b".tsbuildinfo"),
}


def is_cache(path: bytes) -> bool:
    return not _CACHES.isdisjoint(path.split(b"/"))


def is_log(path: bytes) -> bool:
    return path.endswith(b".log") or os.path.basename(path) == b"nohup.out"


def is_generated(path: bytes) -> bool:
    """Says whether the path looks like a cache, a log or build output."""
    return is_cache(path) or any(
        name in _OUTPUT or os.path.splitext(name)[1] in _OUTPUT_SUFFIXES
        for name in path.split(b"/")
    )
