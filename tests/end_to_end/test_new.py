"""`omni new`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_new_prints_only_the_id(omni):
    assert output_of(omni, "new") == snapshot("session1\n")
