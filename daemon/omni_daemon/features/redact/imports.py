"""Redacting a conversation as it is imported, so that no file brings a redacted secret back.

This runs in the import's worker process.
"""

from collections.abc import MutableSequence
from itertools import chain
from typing import Protocol

from msgspec.structs import replace

from omni_daemon.features.redact import fingerprints
from omni_daemon.features.redact.secret import Secret
from omni_daemon.formats.omni import About, Log
from omni_daemon.store.database import Db
from omni_protocol.messages import Entry, Note


class Metadata(Protocol):
    """The parts of an imported file, other than its entries, that may hold a secret."""

    about: About
    log: Log | None
    warnings: list[str]


def redact_imported(db: Db, metadata: Metadata, entries: MutableSequence[Entry]) -> int:
    """Redacts both in place. Returns how many leading entries are still as the model saw them."""
    secret = fingerprints.found_in(
        db, chain([metadata.about, metadata.log, metadata.warnings], entries)
    )
    if secret is None:
        return len(entries)
    intact = 0 if secret.is_in(metadata.about.system) else len(entries)
    for index, entry in enumerate(entries):
        entries[index] = secret.redacted(entry)
        if entries[index] != entry and not isinstance(entry, Note):
            intact = min(intact, index)
    _redact_metadata(secret, metadata, intact)
    return intact


def _redact_metadata(secret: Secret, metadata: Metadata, intact: int) -> None:
    if secret.is_in(metadata.about.name):
        metadata.about = replace(metadata.about, name=None)
    metadata.about = secret.redacted(metadata.about)
    metadata.warnings = [*secret.redacted(metadata.warnings), "A redacted secret was left out."]
    for revision in metadata.log.revisions if metadata.log else ():
        revision.summary, revision.actor = secret.redacted((revision.summary, revision.actor))
        revision.adds = [(index, was and index < intact) for index, was in revision.adds]
