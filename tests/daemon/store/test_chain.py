import random

from omni_daemon.store import chain
from omni_protocol.messages import Clear, Message, Note, Text
from tests.support.messages import prompt, reply


def test_any_place_in_a_long_chain_is_a_few_hops_away(db, monkeypatch):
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


def extend(db, head, *entries):
    return chain.extend(db, head, [chain.add_entry(db, entry) for entry in entries], family=1)


def test_the_key_of_a_removed_entry_is_never_used_again(db):
    removed = chain.add_entry(db, prompt("secret")).key
    db.execute("DELETE FROM entries")
    messages = [prompt("a"), reply("b")]
    keys = [row.key for row in chain.add_entries(db, messages)]
    assert removed not in keys and [chain.get_entry(db, key) for key in keys] == messages


def entries_of(chain_entries):
    return [each.entry for each in chain_entries]


def test_two_chains_that_share_a_past_do_not_see_each_others_ends(db):
    start, left, right = prompt("a"), reply("left"), reply("right")
    base = extend(db, None, start)
    heads = extend(db, base, left), extend(db, base, right)
    found = [entries_of(chain.entries_from(db, head, 0)) for head in heads]
    assert found == [[start, left], [start, right]]


def test_a_message_is_not_found_by_id_in_a_sibling_chain(db):
    base, left = extend(db, None, prompt("a")), reply("left")
    extend(db, base, left)
    assert chain.with_id(db, extend(db, base, reply("right")), left.id) is None


def test_only_messages_are_counted(db):
    head = extend(db, None, prompt("a"), Note("error", "x"), Clear(), prompt("b"))
    assert chain.message_count(db, head) == 2


def test_a_trailing_note_leaves_the_context_key_as_it_was(db):
    head = extend(db, None, prompt("a"))
    assert chain.context_key(db, extend(db, head, Note("aside", "x"))) == head


def test_a_clear_changes_the_context_key(db):
    head = extend(db, None, prompt("a"))
    assert chain.context_key(db, extend(db, head, Clear())) != head


def test_reading_for_a_context_stops_at_the_last_clear(db):
    last = prompt("c")
    head = extend(db, None, prompt("a"), Clear(), prompt("b"), Clear(), last)
    assert entries_of(chain.entries_since_clear(db, head)) == [Clear(), last]


def test_an_outline_gives_back_the_rows_that_were_chained(db):
    rows = [chain.add_entry(db, entry) for entry in (prompt("a"), Clear(), reply("b"))]
    assert chain.outline(db, chain.extend(db, None, rows, family=1)) == rows


def test_a_note_of_an_unknown_kind_is_stored_and_read_back(db):
    note = Note("from-a-newer-omni", "x")
    assert chain.get_entry(db, chain.add_entry(db, note).key) == note
