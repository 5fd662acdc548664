"""What the real CLI sends when omni has written the history."""

import base64
import random
import struct
import subprocess
import zlib

from msgspec.structs import replace

from omni_daemon.engines.base import Target
from omni_daemon.engines.events import Noted
from omni_daemon.mock_model import THOUGHT, flatten, sign
from omni_protocol.messages import Attachment, Opaque, Thinking, ToolCall
from tests.support.claude import (
    CLAUDE,
    PIXEL,
    exact_turn,
    reply,
    result,
    tool,
    user,
    wire,
    write_files,
)
from tests.support.driver import drive, of_type


def noise(side):
    """A PNG that does not compress."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = random.Random(0)
    pixels = b"".join(b"\0" + rows.randbytes(side * 3) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    png = (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(pixels, 0))
        + chunk(b"IEND", b"")
    )
    return Attachment("image/png", base64.b64encode(png).decode())


async def test_an_awkward_history_arrives_as_adapted(model, sealed):
    calls = [ToolCall("a:1.b", "web.run", {"q": "x"}), ToolCall("call_2", "apply_patch", "*** x")]
    context = [
        reply("A reply comes first."),
        user("/clear"),
        user("@notes.txt\r\n\u2028", PIXEL, Attachment("image/tiff", "AAAA", "scan.tiff")),
        reply(Thinking("unsigned"), *calls, "Text after the calls."),
        result("a:1.b", "x" * 500_000),
        result("call_2", "patched", PIXEL),
        reply(" "),
        reply("one", Opaque(42), Opaque({"line": {"type": "permission-mode", "uuid": "u"}})),
        reply("two", ToolCall("call_2", "Bash", {"cmd": "ls"})),
        result("call_2"),
        user("[Request interrupted by user]"),
        reply("No response requested."),
        user("<command-name>/x</command-name>"),
        reply(ToolCall("last", "Edit", {"file_path": "a", "old_string": "b ", "new_string": "c "})),
        result("last", "ends on a result"),
    ]
    assert len(CLAUDE.adapt(context, Target()).notes) == 9
    for ending in ([], [user("ends on a prompt")]):
        async with drive(CLAUDE, sealed, context + ending) as driver:
            await exact_turn(driver, model, "next")
        assert len(driver.context) == len(context + ending) + 1
        assert "x" * 500_000 in [item.content for item in model.last.items]
    assert [request.status for request in model.everything] == [200, 200]


async def test_a_fork_starts_with_the_bytes_of_its_source(model, sealed):
    def hook(text):
        return [{"hooks": [{"type": "command", "command": f"echo {text}"}]}]

    hooks = {"SessionStart": hook("FROM-START-HOOK"), "UserPromptSubmit": hook("FROM-PROMPT-HOOK")}
    files = {
        "CLAUDE.md": "HOUSE-RULE",
        "a.txt": "MENTIONED",
        ".claude/settings.json": {"hooks": hooks},
    }
    write_files(sealed.project, files)
    (sealed.project / "dot.png").write_bytes(base64.b64decode(PIXEL.data))
    subprocess.run(["git", "init", "-q"], cwd=sealed.project, env=sealed.env, check=True)
    settings = {"permissions": "edits", "system": "First rules.", "trusted": True}
    async with drive(CLAUDE, sealed, **settings) as driver:
        await exact_turn(
            driver, model, "THINK RUN sleep 0.2 ;; SLOW 3 ;; RUN false ;; WRITE b.txt new"
        )
        await exact_turn(driver, model, tool("Read", file_path=str(sealed.project / "dot.png")))
        mention = user("see @a.txt")
        await exact_turn(driver, model, mention)
        await driver.turn(user("look", noise(1250)))
        await driver.turn(tool("ToolSearch", query="select:WebFetch"))
        context = driver.context[:]
        await driver.turn("the source goes on")
    source = model.last
    for word in (b"HOUSE-RULE", b"MENTIONED", b"FROM-START-HOOK", b"FROM-PROMPT-HOOK"):
        assert word in source.raw

    async with drive(CLAUDE, sealed, context, **settings) as driver:
        await driver.turn("the fork goes on")
    shared = next(n for n, part in enumerate(wire(source)) if "the source goes on" in part)
    assert wire(model.last)[:shared] == wire(source)[:shared]

    def survives_an_edit(part):
        return part.about if isinstance(part, Opaque) else not isinstance(part, Thinking)

    edited = [replace(m, parts=tuple(filter(survives_an_edit, m.parts))) for m in context]
    async with drive(CLAUDE, sealed, edited, system="Second rules.", trusted=True) as driver:
        await driver.turn("after an edit")
    assert b"MENTIONED" in model.last.raw
    assert b"HOUSE-RULE" in model.last.raw
    assert "Second rules." in model.last.system
    assert "First rules." not in model.last.system


async def test_the_users_settings_choose_the_model_and_the_history_does_not(model, sealed):
    thought = Thinking(THOUGHT, sign("anthropic", THOUGHT))
    context = [user("hi"), reply(thought, "hello", engine="claude", model="claude-sonnet-5-6")]
    async with drive(CLAUDE, sealed, context) as driver:
        await driver.turn("next")
    assert "opus" in model.last.model

    write_files(sealed.home, {".claude/settings.json": {"model": "sonnet"}})
    async with drive(CLAUDE, sealed, context) as driver:
        await exact_turn(driver, model, "next")
    assert model.last.model == "claude-sonnet-5-6"


async def test_reasoning_from_another_login_is_dropped_in_the_open(model, sealed):
    thought = Thinking(THOUGHT, sign("anthropic", THOUGHT, key="another login"))
    context = [user("hi"), reply(thought, "hello", engine="claude", model="claude-opus-5-6")]
    async with drive(CLAUDE, sealed, context) as driver:
        (noted,) = of_type(Noted, await driver.turn("THINK again"))
        await driver.turn("next")
    assert "reasoning" in noted.text
    adapted = CLAUDE.adapt(driver.context[:-1], Target())
    assert model.last.items == flatten(adapted.messages)
    assert [item.kind for item in model.last.items].count("thinking") == 1
    assert adapted.notes


def test_an_image_over_the_limit_gives_way_to_a_line_of_text():
    huge = Attachment("image/png", "A" * 6_000_000, "huge.png")
    adapted = CLAUDE.adapt([user("look", huge), reply("seen")], Target())
    assert adapted.messages[0].text.startswith("look\n\n[huge.png was left out")
    assert "5 MB" in adapted.notes[0]
    assert CLAUDE.adapt(adapted.messages, Target()).messages == adapted.messages
