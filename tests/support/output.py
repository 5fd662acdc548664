"""What a command prints, in a form that is the same on every run, for inline snapshots.

To record or update a snapshot, run its test with `--inline-snapshot=review` and without xdist.
"""

import re

_SESSION_ID = r"\b[g-z]\d[0-9a-f]{6}\b"
_PERMISSION_ID = r"\bp[0-9a-f]{6}\b"
_WORKTREE_SUFFIX = r"(?<=/project-)[0-9a-f]{8}\b"
_AGE = r"(?<=  )\d{1,2}[sm](?=  )"


def output_of(omni, *words, **options):
    """Runs a command. Returns its stdout, then its stderr and its status if it has either."""
    done = omni.run(*words, status=None, **options)
    text = done.stdout
    if done.stderr:
        text += f"--- stderr\n{done.stderr}"
    if done.returncode:
        text += f"--- exit {done.returncode}\n"
    return stable(omni, text)


def stable(omni, text):
    """Replaces paths, ids and ages. Ids and ages keep their width, so tables stay aligned."""
    text = text.replace(str(omni.sealed.root), "")
    text = _numbered(text, _SESSION_ID, "session{}")
    text = _numbered(text, _PERMISSION_ID, "asking{}")
    text = _numbered(text, _WORKTREE_SUFFIX, "{:08}")
    # A table with a header aligns its ages to the left, and a search aligns them to the right.
    pad = str.ljust if "AGE" in text.partition("\n")[0] else str.rjust
    return re.sub(_AGE, lambda age: pad("0s", len(age[0])), text)


def _numbered(text, pattern, name):
    """Numbers the different matches in the order in which they first appear."""
    for number, found in enumerate(dict.fromkeys(re.findall(pattern, text)), start=1):
        text = text.replace(found, name.format(number))
    return text
