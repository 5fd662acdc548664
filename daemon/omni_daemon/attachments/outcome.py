"""What becomes of one attachment, and the cache that works each out only once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from msgspec import Struct

from omni_protocol.limits import MIB
from omni_protocol.messages import Attachment, Text

# Converted copies stay in memory. On disk they would outlive `omni rm` and `omni redact`.
_CACHE_BYTES = 96 * MIB
_ENTRY_BYTES = 1000


class Outcome(Struct, frozen=True, kw_only=True):
    parts: tuple[Text | Attachment, ...] | None = None
    """What is sent in its place, with no name. None sends the attachment's own data."""
    media_type: str = ""
    """The true type of its own data."""
    pages: int = 0
    refusal: str | None = None
    """Why it cannot be sent at all, such as "it is damaged"."""

    @property
    def size(self) -> int:
        held = (part.text if isinstance(part, Text) else part.data for part in self.parts or ())
        return _ENTRY_BYTES + sum(map(len, held))


class OutcomeCache:
    """Keeps the outcomes that were used last. Any thread may use it."""

    def __init__(self) -> None:
        self._outcomes: OrderedDict[Hashable, Outcome] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()
        # Decoding takes much memory, and a spare engine often wants what a turn wants.
        self._one_at_a_time = threading.Lock()

    def get(self, data: str, variant: Hashable, work_out: Callable[[], Outcome]) -> Outcome:
        key = len(data), hash(data), variant
        if known := self._known(key):
            return known
        with self._one_at_a_time:
            return self._known(key) or self._keep(key, work_out())

    def _known(self, key: Hashable) -> Outcome | None:
        with self._lock:
            if known := self._outcomes.get(key):
                self._outcomes.move_to_end(key)
            return known

    def _keep(self, key: Hashable, outcome: Outcome) -> Outcome:
        with self._lock:
            self._outcomes[key] = outcome
            self._size += outcome.size
            while self._size > _CACHE_BYTES:
                self._size -= self._outcomes.popitem(last=False)[1].size
        return outcome
