"""Telling whether one version of a file still has the edits that were made in another."""

from collections import Counter


def has_edits(text: bytes, *, base: bytes, edited: bytes) -> bool:
    """Says whether `text` has the added, deleted and moved lines that turn `base` into `edited`."""
    versions = [each.splitlines() for each in (base, edited, text)]
    in_base, in_edited, in_text = map(Counter, versions)
    if any(in_text[line] < in_edited[line] for line in in_edited - in_base):
        return False
    if any(in_text[line] >= in_base[line] for line in in_base - in_edited):
        return False
    shared = in_base.keys() & in_edited.keys() & in_text.keys()
    steady = {line for line in shared if in_base[line] == in_edited[line] == in_text[line]}
    base_order, edited_order, order = ([x for x in lines if x in steady] for lines in versions)
    return edited_order in (base_order, order)
