from omni_daemon.store import loans
from omni_daemon.store.imports import EntryDigest

# The first release stored this, under field names that the code no longer uses.
STORED = bytes.fromhex(
    "85a773657373696f6ea173a46b696e64a5636f646578a466696c65a22f66a66f726967696e84a36b6579a16b"
    "a773657373696f6ea173a7636f6e7465787407a56d61726b739194a26d31a76d6573736167650203a769735f6261636bc2"
)


def test_a_loan_that_the_first_release_stored_is_read(db, writer):
    db.execute("INSERT INTO loans VALUES (?, ?)", (writer.id, STORED))
    loan = loans.get(db, writer.id)
    assert (loan.engine_kind, loan.origin.digests) == (
        "codex",
        [EntryDigest("m1", "message", 2, 3)],
    )
