"""The forms in which a secret is known, and that no column of the store is overlooked."""

import json
from base64 import b64encode
from urllib.parse import quote

import apsw
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.features.redact import fingerprints
from omni_daemon.features.redact.secret import MARK, Secret, pieces_of
from omni_daemon.features.redact.tables import PLAIN_COLUMNS
from omni_daemon.history.changes import two_ends
from omni_daemon.store import schema
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    first_line,
)

KEY = "Zq7vXk2mPw9RfLd4sHy8NcB3"

# A new column goes in `PLAIN_COLUMNS` if it can hold a person's or a model's words, else in here.
OTHER_COLUMNS = {
    "only names and sizes of models": "windows.engine windows.model windows.body",
    "erased by code of their own": """
        entries.body entries.preview sessions.record sessions.name approvals.item approvals.parked
    """,
    "ids, keys and kinds": """
        entries.message_id entries.kind entries.calls sessions.id revisions.kind revisions.prompt
        origins.role native_copies.kind native_copies.origin
        origins.key receipts.key receipts.message_id approvals.id approvals.key approvals.status
        approvals.started file_moments.message_id file_moments.moment current_sessions.terminal
        imported_files.origin imported_files.stamp sub_agents.id sub_agent_steps.agent
        charges.engine charges.model charges.rate prices.key prices.release prices.body
    """,
    "paths and checksums": """
        native_copies.path
        sessions.cwd current_sessions.cwd imported_files.path origins.marks loans.record
        file_effects.body redactions.shape redactions.salt redactions.quick redactions.digest
    """,
}


def new_store():
    db = apsw.Connection(":memory:")
    db.execute("".join(schema.MIGRATIONS))
    return db


def test_every_column_that_could_hold_words_is_erased_or_known_to_hold_none():
    columns = new_store().execute(
        """SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
           WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'
           AND c.type NOT IN ('INTEGER', 'REAL') AND c.name != 'session'"""
    )
    known = {*PLAIN_COLUMNS, *" ".join(OTHER_COLUMNS.values()).split()}
    assert {name for (name,) in columns} == known


@given(st.text('xyzZ019"\\/+&é😀\n', min_size=4).map("<{}>".format))
def test_it_is_found_however_it_was_escaped(text):
    secret = Secret(pieces_of(text))
    for spell in (str, json.dumps, lambda t: json.dumps(json.dumps(t)), lambda t: quote(t, "")):
        call = Message("assistant", (ToolCall("c", "tool", {"a": [spell(f"a{text}b")]}),))
        assert secret.may_be_in(msgspec.json.encode(call))
        wanted = spell("a_b").replace("_", MARK)
        assert secret.redacted(call).calls[0].input == {"a": [wanted]}


@pytest.mark.parametrize("kept", range(8, len(KEY)))
def test_a_piece_that_a_cut_left_goes_too(kept):
    secret, filler = Secret([KEY]), "." * 5 + "-" * 195
    trimmed = two_ends(f"{filler[kept:]}{KEY}{filler * 2}{KEY}{filler[kept:]}", 400)
    for text in (trimmed, first_line(f"{'-' * (59 - kept)}{KEY}--", 60)):
        assert KEY[:kept] in text and secret.may_be_in(text.encode())
        assert not {*KEY} - {*"redacted characters trimmed 0123456789"} & {*secret.redacted(text)}


def test_other_text_that_begins_alike_stays():
    secret = Secret(["password-4417-abcdef"])
    assert not secret.is_in(["password-9 and password…x".replace("d…", "…"), "my password"])
    assert secret.redacted("cut off at password-4417-abc") == f"cut off at {MARK}"


@pytest.mark.parametrize("shift", range(3))
def test_a_file_that_holds_it_goes_whole_and_ids_stay(shift):
    data = b64encode(bytes(shift) + KEY.encode() + b"rest").decode()
    parts = (Attachment("image/png", data), Opaque({"image": data}), Opaque({KEY: f"a {KEY}"}))
    message = Message("user", (*parts, Thinking(KEY, "signed")), id=KEY)
    erased = Secret([KEY]).redacted(message)
    assert erased.id == KEY and erased.parts == (
        Text(f"{MARK} (an attachment)"),
        Opaque({MARK: f"a {MARK}"}),
        Thinking(MARK),
    )


def test_a_number_is_found_in_a_call_but_not_in_a_time():
    message = Message("assistant", (ToolCall("c", "pay", {"pin": 123456, "n": 1}),), time=1234567)
    erased = Secret(["123456"]).redacted(message)
    assert (erased.calls[0].input, erased.time) == ({"pin": MARK, "n": 1}, 1234567)


def test_a_fingerprint_knows_the_secret_and_nothing_like_it():
    db = new_store()
    fingerprints.add(db, fingerprints.new_fingerprints(db, [KEY]))
    assert fingerprints.new_fingerprints(db, [KEY]) == [] and KEY.encode() not in db.serialize(
        "main"
    )
    alike = f"{KEY[1:]} x{KEY[1:]} {KEY[:-1]}"
    assert fingerprints.found_in(db, [alike]) is None
    file = Attachment("image/png", b64encode(KEY.encode()).decode())
    for holder in (f"{alike}{KEY}", Message("user", (file,))):
        assert fingerprints.found_in(db, [holder]).redacted(KEY) == MARK
