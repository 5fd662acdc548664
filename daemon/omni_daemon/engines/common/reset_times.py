"""When a usage limit ends, for engines that pass on only the words of a provider's error."""

import re
import time

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
)
_WAIT = re.compile(rf"(?:retry|try again|resets?) (?:in|after) ~?((?:{_AMOUNT} ?)+)", re.IGNORECASE)


def reset_time(words: str) -> float | None:
    """Reads phrases such as "retry after 3600s" and "will reset after 1h2m"."""
    if not (found := _WAIT.search(words)):
        return None
    amounts = re.findall(_AMOUNT, found[1].lower())
    return time.time() + sum(float(number) * _SECONDS[unit[0]] for number, unit in amounts)
