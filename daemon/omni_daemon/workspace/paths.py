"""Paths inside a checkout.

A path is relative to the checkout's root. It is held as bytes, since a name need not be text.
"""

from collections.abc import Container, Iterator


def shown(path: bytes) -> str:
    """Returns the path as text for a user. Bytes that are not UTF-8 appear as escapes."""
    return path.decode(errors="backslashreplace")


def parents(path: bytes) -> Iterator[bytes]:
    """Yields the folders above `path`, nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def is_within(path: bytes, places: Container[bytes]) -> bool:
    return path in places or any(parent in places for parent in parents(path))
