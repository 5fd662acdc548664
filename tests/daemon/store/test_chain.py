import random

import apsw

from omni_daemon.store import chain, schema
from omni_protocol.messages import Message, Note, Text


def test_any_place_in_a_long_chain_is_a_few_hops_away(monkeypatch):
    db = apsw.Connection(":memory:")
    db.execute("".join(schema.MIGRATIONS))
    chance, head, texts = random.Random(1), None, []
    while len(texts) < 5000:
        batch = [str(len(texts) + number) for number in range(chance.choice([1, 2, 300]))]
        entries = [*(Message("user", (Text(text),)) for text in batch), Note("error", "between")]
        head = chain.extend(db, head, [chain.add_entry(db, entry) for entry in entries], family=1)
        texts += batch

    reads, get_node = [], chain.get_node
    monkeypatch.setattr(chain, "get_node", lambda *args: reads.append(1) or get_node(*args))
    for index in (0, len(texts) - 1, *chance.sample(range(len(texts)), 200)):
        reads.clear()
        assert chain.get_message(db, chain.at_index(db, head, index).entry).text == texts[index]
        assert len(reads) < 70
    assert chain.at_index(db, head, len(texts)) is None
