"""What Claude Code restores after a compaction, and an IDE's selection, are visible parts."""

import json

from omni_daemon.history.changes import trimmed
from omni_daemon.history.expansions import expansions_in
from omni_protocol.messages import Message
from tests.support.claude import CLAUDE, exact_turn, reload, tool, wire, write_files
from tests.support.driver import drive


async def test_a_restored_skill_is_a_message_that_a_new_engine_sends_alike(model, sealed):
    skill = "---\ndescription: d\n---\nxyzSkill"
    write_files(sealed.project, {"a.txt": "a", ".claude/skills/tidy/SKILL.md": skill})
    read = tool("Read", file_path=str(sealed.project / "a.txt"))
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(f"{read} ;; {tool('Skill', skill='tidy')}")
        await driver.turn("USAGE 990000")
        await exact_turn(driver, model, "more")
    (restored,) = filter(expansions_in, driver.context)
    assert [part.name for part in expansions_in(restored)] == ["a.txt", "skills"]
    assert "xyzSkill" in restored.text

    context, prefix = driver.context, wire(model.last)
    async with drive(CLAUDE, sealed, context, permissions="all") as driver:
        assert await reload(driver, context)
        await exact_turn(driver, model, "next")
    assert wire(model.last)[: len(prefix)] == prefix

    shorter = [trimmed(each, 800) if each is restored else each for each in context]
    async with drive(CLAUDE, sealed, shorter) as driver:
        await exact_turn(driver, model, "next")
    assert b"xyzSkill" not in model.last.raw


def imported(tmp_path, *lines):
    path = tmp_path / "session.jsonl"
    linked = (
        {"uuid": str(place + 1), "parentUuid": str(place) if place else None} | line
        for place, line in enumerate(lines)
    )
    path.write_text("\n".join(map(json.dumps, linked)))
    return [entry for entry in CLAUDE.read(path).entries if isinstance(entry, Message)]


def said(role, text, **fields):
    return {"type": role, "message": {"role": role, "content": text}, **fields}


def test_a_restored_file_follows_the_summary_in_an_import(tmp_path):
    file = {"type": "file", "filename": "a.txt", "content": {"file": {"content": "xyzFile"}}}
    *_, restored = imported(
        tmp_path,
        said("user", "one"),
        {"type": "system", "subtype": "compact_boundary"},
        said("user", "summary", isCompactSummary=True),
        {"type": "attachment", "attachment": file},
    )
    assert (restored.text, restored.synthetic) == ("Attached file a.txt:\n\nxyzFile", True)


async def test_an_ides_selection_is_a_part_of_its_prompt(model, sealed, tmp_path):
    selection = {"type": "selected_lines_in_ide", "ideName": "VS Code", "content": "xyzChosen"}
    selection |= {"filename": "a.txt", "lineStart": 1, "lineEnd": 2}
    lines = said("user", "fix"), {"type": "attachment", "attachment": selection}
    context = imported(tmp_path, *lines, said("assistant", "done"))
    assert (context[0].own_text, "xyzChosen" in context[0].text) == ("fix", True)
    async with drive(CLAUDE, sealed, context) as driver:
        await exact_turn(driver, model, "next")
    assert model.last.raw.count(b"xyzChosen") == 1
