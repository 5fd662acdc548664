"""Finding plain text that every match of a regular expression has, which the index can look up."""

import re

from omni_daemon.store.search_text import folded

# Only this much of the syntax is understood. A pattern with anything else is tried everywhere.
_TOKEN = re.compile(
    r"""(?P<literal>   \\[^0-9A-Za-z] | [^\\()\[{|*+?.^$] )
      | (?P<optional>  [*?] | \{[0-9]+(?:,[0-9]*)?\} )
      | (?P<opening>   \((?:\?:|(?![?*])) )
      | (?P<other>     \\[bBdDsSwWnrt] | \[(?:\^|(?!\^))(?:[^\[\]\\]|\\.)+\] | [+.^$|)] )""",
    re.VERBOSE | re.DOTALL,
)
# A shorter text rules out too little.
_LEAST_CHARACTERS = 3


def needles_of(pattern: str) -> list[str] | None:
    """Returns folded texts of which a match holds at least one, or None if there are none."""
    tokens = list(_TOKEN.finditer(pattern))
    if sum(len(token[0]) for token in tokens) != len(pattern):
        return None
    alternatives, depth = [[""]], 0
    for token in tokens:
        runs = alternatives[-1]
        if token["literal"] and not depth:
            runs[-1] += token[0][-1]
            continue
        if token["optional"]:
            runs[-1] = runs[-1][:-1]
        runs.append("")
        if token["opening"]:
            depth += 1
        elif token[0] == ")":
            depth -= 1
        elif token[0] == "|" and not depth:
            alternatives.append([""])
    needles = [folded(max(runs, key=len)) for runs in alternatives]
    return needles if min(map(len, needles)) >= _LEAST_CHARACTERS else None
