"""Recognising a redacted secret without storing it, so that no import brings it back.

A fingerprint has three tests, each slower and stricter than the one before: two bits of each of the
last twelve bytes, which `bytes.find` looks for; sixteen bits of a hash; and a salted scrypt digest.
Like a password hash, it lets a guess be checked but does not reveal a random key.
"""

import binascii
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b, scrypt, shake_128
from itertools import starmap

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from omni_daemon.features.redact.secret import Secret, spellings_of
from omni_daemon.store.database import Db
from omni_protocol.messages import Attachment, Message

_TAIL_BYTES = 12
_CLASSES = bytes(byte % 4 for byte in shake_128(b"omni").digest(256))


class Fingerprint(Struct, frozen=True):
    length: int
    tail_bits: bytes
    salt: bytes
    quick: bytes
    digest: bytes

    def matches(self, data: bytes) -> bool:
        return _quick(data, self.salt) == self.quick and _digest(data, self.salt) == self.digest


def _quick(data: bytes, salt: bytes) -> bytes:
    return blake2b(data, digest_size=2, salt=salt).digest()


def _digest(data: bytes, salt: bytes) -> bytes:
    return scrypt(data, salt=salt, n=2**12, r=8, p=1, dklen=16)


def _all(db: Db) -> list[Fingerprint]:
    return list(starmap(Fingerprint, db.execute("SELECT * FROM redactions")))


def new_fingerprints(db: Db, pieces: Iterable[str]) -> list[Fingerprint]:
    """Makes the fingerprints that are not stored yet. It is slow, so call it outside a write."""
    known, made = _all(db), []
    for data in {form.encode() for piece in pieces for form in spellings_of(piece)}:
        if not any(each.length == len(data) and each.matches(data) for each in known):
            tail_bits, salt = data[-_TAIL_BYTES:].translate(_CLASSES), os.urandom(16)
            made.append(
                Fingerprint(
                    length=len(data),
                    tail_bits=tail_bits,
                    salt=salt,
                    quick=_quick(data, salt),
                    digest=_digest(data, salt),
                )
            )
    return made


def add(db: Db, fingerprints: Iterable[Fingerprint]) -> None:
    db.executemany("INSERT INTO redactions VALUES (?, ?, ?, ?, ?)", map(astuple, fingerprints))


def found_in(db: Db, things: Iterable[object]) -> Secret | None:
    """Returns the previously redacted secrets that these entries or other structs hold."""
    if not (sought := _all(db)):
        return None
    found: dict[Fingerprint, str] = {}
    for data in (data for thing in things for data in _contents(thing)):
        classes = data.translate(_CLASSES)
        for each in sought:
            if (
                each.tail_bits in classes
                and each not in found
                and (text := _find(each, data, classes))
            ):
                found[each] = text
    return Secret(found.values()) if found else None


def _contents(thing: object) -> Iterator[bytes]:
    yield msgspec.msgpack.encode(thing)  # Unlike JSON, MessagePack escapes nothing.
    if isinstance(thing, Message):
        for part in thing.result.content if thing.result else thing.parts:
            if isinstance(part, Attachment):
                with suppress(ValueError):
                    yield binascii.a2b_base64(part.data)


def _find(sought: Fingerprint, data: bytes, classes: bytes) -> str | None:
    lead, start = sought.length - len(sought.tail_bits), -1
    refused = set()
    while (start := classes.find(sought.tail_bits, start + 1 + lead) - lead) >= 0:
        if (candidate := data[start : start + sought.length]) not in refused:
            if sought.matches(candidate):
                return candidate.decode()
            refused.add(candidate)
    return None
