"""Damaged copies of JSON lines. As a program, it puts them into a command's output.

python mangling.py SEED COMMAND...
"""

import json
import random
import subprocess
import sys

_ODD = [None, True, 0, -1, 2**70, 1e308, "", "x", "\0", "\ud83d", [], [None], [[]], {}, {"": {}}]
_JUNK = [b"", b"\xff", b'"', b"\\u", b"[" * 5000, b'{"a":' * 5000]


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(len(value))):
            yield value, key
            yield from _slots(value[key])


def mangled(line, dice):
    """Returns the line with one value removed or replaced, or cut in two."""
    slots = list(_slots(whole := json.loads(line)))
    if not slots or (roll := dice.random()) < 0.1:
        at = dice.randrange(len(line) - 1)
        return line[:at] + dice.choice(_JUNK) + line[at + 1 :]
    holder, key = dice.choice(slots)
    if roll < 0.3:
        del holder[key]
    elif roll < 0.4:
        other, other_key = dice.choice(slots)
        holder[key] = json.loads(json.dumps(other[other_key]))
    else:
        holder[key] = dice.choice(_ODD)
    return json.dumps(whole).encode() + b"\n"


def main(seed, *command):
    """Each line is followed by its copies, so that the conversation gets as far as it can."""
    dice = random.Random(seed)
    for line in subprocess.Popen(command, stdout=subprocess.PIPE).stdout:
        copies = [mangled(line, dice) for _ in range(dice.choice([0, 1, 8]))]
        sys.stdout.buffer.write(b"".join([line, *copies]))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
