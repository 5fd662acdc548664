"""Paths inside a checkout, and omni's own small records on disk.

A path is relative to the checkout's root and is kept as bytes, since a name need not be text."""

from collections.abc import Container, Iterator


def shown(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


def parents(path: bytes) -> Iterator[bytes]:
    """The folders above `path`, nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def is_within(path: bytes, places: Container[bytes]) -> bool:
    return path in places or any(parent in places for parent in parents(path))
