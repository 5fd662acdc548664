"""Each engine's files give every request once, however often they repeat it."""

import json

import apsw
import msgspec

from omni_daemon.engines.claude.usage import Meter
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.codex.turns import Turns
from omni_daemon.features.exchange.worker.charges import charges_of
from omni_daemon.formats.omni import About
from omni_daemon.history.conversation import Conversation
from tests.support.transcripts import ClaudeFile

WHEN = "2026-03-01T00:00:00Z"


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def found(engine, path):
    charges = charges_of(Conversation(entries=[], engine=engine), path, About(engine=engine))
    return sorted(charges, key=lambda each: each.input_tokens)


def sizes(engine, path):
    return [(each.input_tokens, each.output_tokens) for each in found(engine, path)]


def keys(engine, path):
    return {each.key for each in found(engine, path)}


def said(name, given, output=1, **more):
    usage = {"input_tokens": given, "output_tokens": output, **more}
    return {"type": "assistant", "message": {"id": name, "model": "opus", "usage": usage}}


def test_claude_codes_repeated_lines_and_sub_agents(tmp_path):
    file = ClaudeFile({"HOME": str(tmp_path)}, tmp_path)
    first, helper = "msg_" + "a" * 24, "msg_" + "b" * 24
    lifetimes = {"ephemeral_1h_input_tokens": 3}
    cache = {"cache_read_input_tokens": 5, "cache_creation_input_tokens": 4}
    for output in (2, 90):
        file.add(**said(first, 1, output, **cache, cache_creation=lifetimes, speed="fast"))
    file.add(type="progress", data={"message": said(helper, 20, 1)})
    file.add(type="user", toolUseResult={"usage": {"input_tokens": 20}})
    for given in (50, 60):  # A proxy gives every reply this id.
        file.add(**said("msg_1", given))
    file.add(**said("odd", "many"))
    write(file.path.with_suffix("") / "subagents/agent-1.jsonl", said(helper, 20, 7))
    write(file.path.with_name("agent-2.jsonl"), said("c" * 20, 30) | {"sessionId": file.id})
    write(file.path.with_name("agent-3.jsonl"), said("d" * 20, 40) | {"sessionId": "another"})

    assert sizes("claude", file.path) == [(10, 90), (20, 7), (30, 1), (50, 1), (60, 1)]
    own = found("claude", file.path)[0]
    assert (own.cached_tokens, own.cache_write_tokens, own.hour_write_tokens) == (5, 4, 3)
    assert own.rate == "fast"
    assert keys("claude", write(tmp_path / "fork.jsonl", said(first, 1, **cache))) == {own.key}


def test_claude_codes_result_adds_only_what_was_not_seen_and_gives_the_cost():
    meter = Meter()
    early = meter.note_request(said("a" * 20, 99)["message"]).charges[0]
    meter.note_counts({"output_tokens": 10})
    models = {
        "opus[1m]": {"inputTokens": 199, "outputTokens": 19, "costUSD": 2},
        "other": {"inputTokens": 5, "costUSD": 9, "costBasis": "unknown"},
    }
    result = {"type": "result", "model_usage_since_last_result": models}
    charges = meter.used(msgspec.convert(result, Output)).charges
    assert charges[0].key == early.key
    assert [(each.model, each.input_tokens, each.output_tokens, each.cost) for each in charges] == [
        ("opus", 99, 10, 1),
        ("opus", 100, 9, 1),
        ("other", 5, 0, None),
    ]


def rollout(home, thread, *payloads, **header):
    path = home / f"sessions/2026/03/01/rollout-2026-03-01T00-00-00-{thread}.jsonl"
    meta = {"type": "session_meta", "payload": {"id": thread[0], "timestamp": WHEN, **header}}
    return write(path, meta, *({"timestamp": WHEN, "payload": each} for each in payloads))


def codex_request(turn, given, total):
    last = {"input_tokens": given, "output_tokens": 1}
    info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total}}
    return [
        {"type": "turn_context", "turn_id": turn, "model": "gpt"},
        {"type": "token_usage_record", "turn_id": turn, "usage": last},
        {"type": "token_count", "info": info},
    ]


def test_codexs_repeated_counts_reverts_and_sub_agents(tmp_path):
    first = codex_request("t1", 10, 10)
    repeated = [{"type": "task_started", "turn_id": "t2"}, first[-1]]
    rollout(tmp_path, "a", *first, *repeated, *codex_request("t2", 20, 30))
    latest = rollout(tmp_path, "a_2", *codex_request("t3", 30, 40))
    for child, parent, given in (("c", "a", 40), ("b", "c", 50), ("d", "stranger", 60)):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        rollout(tmp_path, child, *first, *codex_request(child, given, 10 + given), source=source)
    assert [given for given, _ in sizes("codex", latest)] == [10, 20, 30, 40, 50]

    old = codex_request(None, 10, 10)
    source, fork = rollout(tmp_path, "e", *old), rollout(tmp_path, "f", *old, forked_from_id="e")
    assert (
        keys("codex", source) == keys("codex", fork) != keys("codex", rollout(tmp_path, "g", *old))
    )


def test_a_running_codex_counts_its_sub_agents():
    turns = Turns("root", "gpt", 100, None, None)
    usage = {"total": {"inputTokens": 900}, "last": {"inputTokens": 9, "cachedInputTokens": 4}}
    params = {"threadId": "child", "turnId": "t", "tokenUsage": usage}
    [used], [again] = (turns.notified("thread/tokenUsage/updated", params, 0) for _ in range(2))
    assert (used.usage.input_tokens, used.charges[0].cached_tokens) == (9, 4)
    assert again.usage.input_tokens == 0


def test_geminis_records_that_are_filed_again_and_its_sub_agents(tmp_path):
    tokens = {"input": 10, "cached": 4, "output": 1, "thoughts": 2}
    record = {"id": "r1", "timestamp": WHEN, "model": "gemini", "tokens": tokens}
    lines = [{"sessionId": "s"}, record, record, {"$set": {"messages": [record]}}]
    path = write(tmp_path / "session-1.jsonl", *lines, {"$rewindTo": "r1"})
    write(tmp_path / "s/child.jsonl", record | {"id": "r2", "tokens": {"input": 20}})
    assert sizes("gemini", path) == [(10, 3), (20, 0)]
    (old := tmp_path / "old.json").write_text(json.dumps({"messages": [record]}, indent=2))
    assert found("gemini", old) == found("gemini", path)[:1]


def test_pis_replies_and_compactions(tmp_path):
    usage = {"input": 1, "cacheRead": 9, "output": 2, "cost": {"total": 0.5}}
    reply = {"timestamp": WHEN, "message": {"provider": "p", "model": "m", "usage": usage}}
    compaction = {"type": "compaction", "timestamp": WHEN, "usage": {"input": 20}}
    path = write(tmp_path / "one.jsonl", reply, compaction)
    assert [(each.model, each.cost) for each in found("pi", path)] == [("p/m", 0.5), ("p/m", None)]
    assert keys("pi", write(tmp_path / "fork.jsonl", reply)) < keys("pi", path)


def test_opencodes_forks_and_sub_agents(tmp_path):
    db = apsw.Connection(str(path := tmp_path / "opencode.db"))
    db.execute(
        """CREATE TABLE session (id, parent_id, title, directory, revert);
           CREATE TABLE message (id, session_id, time_created, data);
           CREATE TABLE part (id, session_id, message_id, data);"""
    )
    for name, parent, given in (("ses_a", None, 10), ("ses_b", "ses_a", 20), ("ses_c", None, 10)):
        info = {"role": "assistant", "time": {"created": given}, "providerID": "p", "modelID": "m"}
        step = {"type": "step-finish", "tokens": {"input": given, "reasoning": 1}}
        db.execute("INSERT INTO session VALUES (?, ?, '', '/', NULL)", (name, parent))
        db.execute("INSERT INTO message VALUES (?1, ?1, 0, ?2)", (name, json.dumps(info)))
        db.execute("INSERT INTO part VALUES (?1, ?1, ?1, ?2)", (name, json.dumps(step)))
    assert sizes("opencode", path / "ses_a") == [(10, 1), (20, 1)]
    assert keys("opencode", path / "ses_c") < keys("opencode", path / "ses_a")
