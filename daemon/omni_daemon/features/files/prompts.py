"""Finding the prompt that a change to the files came from, where `rerun` will find it too."""

from collections.abc import Iterator
from functools import cache

from omni_daemon.history.expansions import as_typed
from omni_daemon.store import chain, file_effects, revisions, sessions
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_daemon.store.file_effects import Authored, FileEffect
from omni_protocol.requests.blame import BlamedLine

# Each line repeats its prompt, so a pasted log must not be given whole.
_PROMPT_CHARACTERS = 2000


class Prompts:
    def __init__(self, db: Db) -> None:
        self._db = db
        self._family = cache(lambda family: sessions.in_family(db, family))

    def behind(self, source: Authored, number: int) -> BlamedLine:
        """Describes the step with this number in a turn. The caller adds the line."""
        db, effect = self._db, source.effect
        blamed = BlamedLine(
            line=0, text="", origin="removed", uncertain=effect.call_steps[number].is_uncertain
        )
        typed = file_effects.messages_of(db, effect, only_typed=True)
        earlier = [key for key, moment in typed.items() if effect.steps_done_at(moment) <= number]
        for name, head in self._histories(source):
            if prompt := self._latest(head, earlier) if earlier else self._before(head, effect):
                blamed.origin, blamed.session, blamed.index = "agent", name, prompt.count - 1
                text = as_typed(chain.get_message(db, prompt.entry)).own_text
                blamed.prompt = text[:_PROMPT_CHARACTERS]
                break
        return blamed

    def _histories(self, source: Authored) -> Iterator[tuple[str, Head]]:
        """Yields the histories that may hold the turn, by name, the best first."""
        family = self._family(source.family)
        for own in (each for each in family if each.session.id == source.session):
            yield source.session, own.head
            if source.revision is not None:
                head = revisions.get(self._db, source.session, source.revision).head
                yield f"{source.session}@{source.revision}", head
        yield from ((each.session.id, each.head) for each in family)

    def _latest(self, head: Head, ids: list[str]) -> Node | None:
        """A turn that was steered has several prompts."""
        return max(self._nodes(head, ids), key=lambda node: node.count, default=None)

    def _before(self, head: Head, effect: FileEffect) -> Node | None:
        """A turn that had no prompt of its own went on from the last one before it."""
        nodes = self._nodes(head, [*file_effects.messages_of(self._db, effect)])
        first = min(nodes, key=lambda node: node.count, default=None)
        return first and chain.last_typed(self._db, first.parent)

    def _nodes(self, head: Head, ids: list[str]) -> Iterator[Node]:
        return filter(None, (chain.with_id(self._db, head, key) for key in ids))
