"""Which lines of a session file the conversation goes on from. Each rewind leaves a dead branch."""

from msgspec import Struct

from omni_daemon.history.conversation import Conversation


class Link(Struct, gc=False, kw_only=True):
    number: int
    offset: int
    length: int
    uuid: str | None
    parent: str | None
    is_message: bool
    is_boundary: bool
    reply: str | None
    """The id that the lines of one reply share."""
    calls: tuple[str, ...]
    answers: tuple[str, ...]


def live_branch(all_links: list[Link], report: Conversation) -> list[Link]:
    """Returns the live branch in file order, and counts in `report` what is left out."""
    places: dict[str, int] = {}
    links: list[Link] = []
    for link in all_links:
        if link.uuid not in places:
            if link.uuid is not None:
                places[link.uuid] = len(links)
            links.append(link)
        elif link.is_message:
            report.skipped["repeated line"] += 1
    trunk = _trunk(links, places, report)
    live = _with_offshoots(links, places, trunk)
    if dead := sum(link.is_message for link in links) - sum(link.is_message for link in live):
        report.skipped["line of an abandoned branch"] = dead
    return live


def _trunk(links: list[Link], places: dict[str, int], report: Conversation) -> set[int]:
    """Returns the places of the last message and its ancestors."""
    place = max((index for index, link in enumerate(links) if link.is_message), default=-1)
    trunk: set[int] = set()
    breaks = rescued = 0
    is_tree = any(link.parent in places for link in links)
    while place >= 0:
        link = links[place]
        trunk.add(place)
        rescued += bool(breaks and link.is_message)
        parent = places.get(link.parent or "")
        if parent is not None and parent not in trunk:
            place = parent
        elif link.parent or link.is_boundary or link.uuid is None or not is_tree:
            breaks += bool(link.parent)
            while place in trunk:
                place -= 1
        else:
            break
    if breaks:
        joined = f" {rescued} earlier line(s) were joined on in the file's order."
        report.warnings.append(
            f"The chain of messages is broken in {breaks} place(s), where a line's parent is"
            f" missing.{joined if rescued else ''}"
        )
    return trunk


def _with_offshoots(links: list[Link], places: dict[str, int], trunk: set[int]) -> list[Link]:
    """Parallel results each hang off their own call, so the trunk holds only some of them."""
    replies = {links[place].reply for place in trunk} - {None}
    answered = {call for place in trunk for call in links[place].answers}
    leaf = max(trunk, default=0)
    live = set(trunk)
    calls: set[str] = set()
    for place, link in enumerate(links):
        parent = places.get(link.parent or "")
        answers = calls.intersection(link.answers) - answered
        # What Claude Code added after such a result, or after the last message.
        follows = not link.is_message and parent in live and (parent not in trunk or parent == leaf)
        if link.reply in replies or answers or follows:
            live.add(place)
            answered |= answers
        if place in live:
            calls.update(link.calls)
    return [links[place] for place in sorted(live)]
