"""Input past a limit is refused quickly, and input just below it works."""

import json
import resource

import psutil
import pytest

from omni_protocol import limits


def with_little_room():
    resource.setrlimit(resource.RLIMIT_AS, (300 * limits.MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


def test_endless_and_huge_input_is_refused_under_a_cap_on_memory_and_time(omni):
    session, capped = omni("new"), {"preexec_fn": with_little_room}
    with open(huge := omni.project / "huge.json", "wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with open("/dev/zero") as endless:
        sender = omni.start("send", stdin=endless, **capped)
        assert "over 16 MiB" in sender.communicate()[1]
        assert sender.returncode == 1
    assert "over 32 MiB" in omni.fails("send", "-a", "/dev/zero", "look", **capped)
    assert "over 16 MiB" in omni.fails("edit-history", "--plan", "/dev/zero", **capped)
    for words in (["import", huge], ["-F", huge, "-m", "hello"]):
        assert "over 1024 MiB" in omni.fails(*words, **capped).replace("1,024", "1024")
    daemon = psutil.Process(omni.pid)
    assert daemon.memory_info().rss < 100 * limits.MIB
    assert sum(daemon.cpu_times()[:4]) < 10
    assert omni.texts(session) == []


@pytest.mark.slow
def test_a_message_of_the_largest_size_is_stored_whole(omni):
    text = "word " * (limits.TEXT_BYTES // 5 - 1) + "\nend"
    omni.configure(chat=f"context_tokens = {limits.TEXT_BYTES}")
    assert omni("send", stdin=text) == "echo: end"
    assert omni.model.last.texts == omni.texts("0") == [text]


def test_deep_nesting_is_refused_by_name(omni):
    def file_nested(depth):
        call = {"type": "tool_use", "id": "1", "name": "tool", "input": {"deep": "HERE"}}
        chat = [{"role": "user", "content": "go"}, {"role": "assistant", "content": [call]}]
        path = omni.project / f"{depth}.json"
        path.write_text(json.dumps(chat).replace('"HERE"', "[" * depth + "]" * depth))
        return path

    for depth in (limits.NESTING + 1, 1_000_000):
        for words in (["import"], ["-m", "hello", "-F"]):
            assert "nested" in omni.fails(*words, file_nested(depth), status=None)
    assert omni.json("ls", "--all") == []
    omni("import", file_nested(limits.NESTING - 2))
