import tracemalloc
from types import SimpleNamespace

import pytest

from omni_daemon.engines.registry import adapter_for
from omni_daemon.formats import spool
from omni_protocol.messages import Note
from tests.bench import importing


def test_a_spool_behaves_as_a_list():
    notes = [Note("aside", f"line\n{number}\u2028") for number in range(4)]
    spooled, plain = spool.Spool(), []
    for entries in (spooled, plain):
        entries += notes[:3]
        entries[0] = entries.pop()
        entries.append(notes[3])
    assert (list(spooled), spooled[-1], list(reversed(spooled))) == (plain, notes[3], plain[::-1])


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_large_file_is_read_without_holding_it(tmp_path, monkeypatch, kind):
    place = SimpleNamespace(home=tmp_path, project=tmp_path, env={"HOME": str(tmp_path)})
    *_, path = getattr(importing, f"write_{kind}")(place, [("a", "x" * 100_000, "b")] * 50)
    held = adapter_for(kind).read(path).entries

    monkeypatch.setattr(spool, "_LARGE_BYTES", 0)
    tracemalloc.start()
    spooled = adapter_for(kind).read(path).entries
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(spooled) == held and len(held) == 200
    assert peak < path.stat().st_size / 2
