"""In the worker: taking what was once redacted out of a file that has just been read."""

from collections.abc import MutableSequence
from itertools import chain

from msgspec.structs import replace

from omni_daemon.features.exchange.worker.jobs import Reading
from omni_daemon.features.redact import fingerprints
from omni_daemon.features.redact.secret import Secret
from omni_daemon.store.database import Db
from omni_protocol.messages import Entry, Note


def scrub(db: Db, reading: Reading, entries: MutableSequence[Entry]) -> int:
    """Changes both, but for the marks. Returns how many entries are as the model saw them."""
    secret = fingerprints.found_in(
        db, chain([reading.about, reading.log, reading.warnings], entries)
    )
    if secret is None:
        return len(entries)
    intact = 0 if secret.is_in(reading.about.system) else len(entries)
    for place, entry in enumerate(entries):
        entries[place] = secret.erased(entry)
        if entries[place] != entry and not isinstance(entry, Note):
            intact = min(intact, place)
    _scrub_reading(secret, reading, intact)
    return intact


def _scrub_reading(secret: Secret, reading: Reading, intact: int) -> None:
    if secret.is_in(reading.about.name):
        reading.about = replace(reading.about, name=None)
    reading.about = secret.erased(reading.about)
    reading.warnings = [*secret.erased(reading.warnings), "A redacted secret was left out."]
    for revision in reading.log.revisions if reading.log else ():
        revision.summary, revision.actor = secret.erased((revision.summary, revision.actor))
        revision.adds = [(place, was and place < intact) for place, was in revision.adds]
