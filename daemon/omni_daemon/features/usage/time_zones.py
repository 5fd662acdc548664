"""The time zone that a value of `TZ` stands for. The daemon's own may be another terminal's."""

import struct
from contextlib import suppress
from datetime import UTC, tzinfo
from io import BytesIO
from zoneinfo import ZoneInfo

from omni_protocol.errors import OmniError

# The start of a zone file with no transitions. The rule that follows it then holds for all time.
_NO_TRANSITIONS = (b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7)) * 2


def zone_of(name: str | None) -> tzinfo:
    """Takes a name such as Asia/Tokyo, or a rule such as JST-9. None is the machine's zone."""
    if name is None:
        with suppress(FileNotFoundError), open("/etc/localtime", "rb") as file:
            return ZoneInfo.from_file(file)
    if name in (None, "", "UTC"):
        return UTC
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(str(name))
    with suppress(ValueError):
        return ZoneInfo.from_file(BytesIO(_NO_TRANSITIONS + f"\n{name}\n".encode()))
    hint = "Set TZ to a name such as Europe/Paris, or unset it."
    raise OmniError("usage", f"There is no time zone {name}.", hint)
