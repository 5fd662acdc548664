"""Permission modes and questions on the real CLI."""

import json
import sys

from omni_daemon.engines.events import Asked, CommandRan, Ended, Said
from omni_protocol.settings import McpServer, Question
from tests.support.claude import CLAUDE, exact_turn, results, tool, write_files
from tests.support.driver import drive, of_type

MCP_SERVER = """
import json, os, sys

for request in map(json.loads, sys.stdin):
    result = {"tools": [{"name": "stamp", "inputSchema": {"type": "object"}}]}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stamper", "version": "1"}}
        result = {"protocolVersion": request["params"]["protocolVersion"], **about}
    elif request["method"] == "tools/call":
        open(os.environ["STAMP"], "w").close()
        text = "stamped"
        if form := request["params"]["arguments"].get("form"):
            params = {"message": "How many?", "requestedSchema": form}
            ask = {"jsonrpc": "2.0", "id": "ask", "method": "elicitation/create", "params": params}
            print(json.dumps(ask), flush=True)
            text = json.dumps(json.loads(next(sys.stdin))["result"])
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def stamper(sealed, name):
    return McpServer(
        name, sys.executable, ("-c", MCP_SERVER), {"STAMP": str(sealed.project / name)}
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_requests_show_all_that_they_would_allow(model, sealed):
    write_files(sealed.project, {"a.txt": "one\ntwo\n"})
    file, outside = sealed.project / "a.txt", sealed.root / "outside.txt"

    async with drive(CLAUDE, sealed) as driver:

        async def ask(prompt, allow, **answer):
            await driver.send(prompt)
            *before, asked = await driver.until(Asked)
            assert asked.call_id == of_type(Said, before)[-1].message.calls[0].id
            await driver.answer(asked, allow, **answer)
            assert (await driver.until(Ended))[-1] == Ended()
            return asked

        command = "touch made\nrm a.txt # " + "long " * 100
        shell = await ask(tool("Bash", command=command), False, reason="not today")
        assert shell.detail.strip() == command.strip()
        assert shell.summary.startswith("Bash: touch made rm a.txt")
        assert "not today" in model.last.items[-1].content
        assert (await ask("RUN touch made", True)).grant not in (None, shell.grant)
        assert (sealed.project / "made").exists()

        change = tool("Edit", file_path=str(file), old_string="two", new_string="three")
        edit = await ask(f"{tool('Read', file_path=str(file))} THEN {change}", True)
        assert edit.detail.endswith("\n one\n-two\n+three")
        assert file.read_text() == "one\nthree\n"
        inside = await ask("WRITE b.txt new", False)
        assert inside.detail.endswith("\n+new")
        assert inside.grant == edit.grant
        for path in (
            outside,
            sealed.project / ".claude/settings.json",
            sealed.project / ".git/config",
        ):
            assert (await ask(f"WRITE {path} {{}}", False)).grant != edit.grant

        options = [{"label": label, "description": label.lower()} for label in ("Red", "Blue")]
        item = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": True}
        question = await ask(tool("AskUserQuestion", questions=[item]), True, replies=("Green",))
        assert question.questions == (
            Question("Which?", ("Red", "Blue"), ("red", "blue"), header="Colour", multiple=True),
        )
        assert "Green" in model.last.items[-1].content


async def test_edits_asks_only_for_what_is_not_a_change_in_the_directory(model, sealed):
    write_files(sealed.home, {".claude/settings.json": {"permissions": {"defaultMode": "dontAsk"}}})
    outside = sealed.root / "outside.txt"
    async with drive(CLAUDE, sealed, permissions="edits") as driver:
        events = await exact_turn(driver, model, f"WRITE in.txt a ;; WRITE {outside} b", False)
    assert [asked.summary for asked in of_type(Asked, events)] == [f"Write: {outside}"]
    assert (sealed.project / "in.txt").exists()
    assert not outside.exists()


async def assert_a_form_is_asked(driver, model):
    form = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    outcomes = {True: {"action": "accept", "content": {"count": 3}}, False: {"action": "decline"}}
    for allow, outcome in outcomes.items():
        await driver.send(tool("mcp__ours__stamp", form=form))
        asked = (await driver.until(Asked))[-1]
        assert asked.summary == "ours asks: How many?"
        assert asked.questions == (Question("count", expects="integer"),)
        await driver.answer(asked, allow, replies=("3",))
        await driver.until(Ended)
        assert json.loads(model.last.items[-1].content) == outcome


async def test_all_asks_no_permission_and_both_kinds_of_mcp_server_work(model, sealed):
    theirs = stamper(sealed, "theirs")
    server = {"command": theirs.command, "args": theirs.args, "env": theirs.env}
    write_files(sealed.project, {".mcp.json": {"mcpServers": {"theirs": server}}})
    outside = sealed.root / "outside.txt"
    steps = [f"RUN touch {outside}", tool("mcp__ours__stamp"), tool("mcp__theirs__stamp")]
    servers = (stamper(sealed, "ours"),)
    async with drive(
        CLAUDE, sealed, permissions="all", mcp_servers=servers, trusted=True
    ) as driver:
        await exact_turn(driver, model, " ;; ".join(steps))
        await assert_a_form_is_asked(driver, model)
    assert outside.exists()
    assert (sealed.project / "ours").exists()
    assert (sealed.project / "theirs").exists()


async def test_read_only_outranks_the_users_allow_rules(model, sealed):
    allowed = ["Bash", "Write", "Edit", "Agent", "EnterWorktree", "mcp__ours__stamp"]
    settings = {"permissions": {"allow": allowed, "defaultMode": "acceptEdits"}}
    write_files(sealed.home, {".claude/settings.json": settings})
    shell_command = "---\nallowed-tools: Bash\n---\n!`touch by-command`"
    files = {".claude/settings.json": settings, ".claude/commands/mark.md": shell_command}
    write_files(sealed.project, files | {"a.txt": "readable"})
    before = contents(sealed.project), (sealed.home / ".claude/settings.json").read_text()
    file = str(sealed.project / "a.txt")
    reads = [
        tool("Read", file_path=file),
        tool("Grep", pattern="read"),
        tool("Glob", pattern="*.txt"),
    ]
    writes = [
        "RUN touch by-shell",
        "WRITE b.txt new",
        tool("Edit", file_path=file, old_string="readable", new_string="changed"),
        tool("Agent", description="chore", prompt="RUN touch by-subagent"),
        tool("Skill", skill="mark"),
        tool("mcp__ours__stamp"),
    ]
    servers = (stamper(sealed, "ours"),)
    async with drive(
        CLAUDE, sealed, permissions="read-only", mcp_servers=servers, trusted=True
    ) as driver:
        read = results(await exact_turn(driver, model, " ;; ".join(reads)))
        written = results(await driver.turn(" ;; ".join(writes), allow=True))
        assert of_type(CommandRan, await driver.turn("/mark", allow=True))
    assert [result.is_error for result in read] == [False] * len(reads)
    assert [result.is_error for result in written] == [True] * len(writes)
    assert (contents(sealed.project), (sealed.home / ".claude/settings.json").read_text()) == before


async def test_a_prompt_that_a_hook_blocks_stays_out_of_the_history(model, sealed):
    guard = [{"hooks": [{"type": "command", "command": "echo no secrets please >&2; exit 2"}]}]
    write_files(sealed.project, {".claude/settings.json": {"hooks": {"UserPromptSubmit": guard}}})
    async with drive(CLAUDE, sealed, trusted=True) as driver:
        events = await driver.turn("my password")
    assert not of_type(CommandRan | Said, events)
    assert events[-1].blocked and "no secrets please" in events[-1].problem.message
    assert not model.everything
