"""The forms in which engines record what they add to a prompt."""

from omni_daemon.engines.claude.expansions import Expansions as ClaudeExpansions
from omni_daemon.engines.claude.expansions import mention
from omni_daemon.engines.codex.expansions import Expansions as CodexExpansions
from omni_daemon.engines.codex.records import METADATA
from omni_daemon.engines.gemini.expansions import with_referenced_files
from omni_protocol.messages import Message, Text


def test_an_mcp_resource_has_the_words_that_the_model_got():
    resource = {"type": "mcp_resource", "server": "docs", "uri": "doc://one"}
    rendered = [{"content": "<system-reminder>\nIts text.\n</system-reminder>"}]
    part = mention({"type": "attachment", "attachment": resource, "rendered": rendered})
    assert part.text == "Attached docs:doc://one:\n\nIts text."


def test_a_command_of_several_blocks_is_written_back_as_its_one_line():
    expansions = ClaudeExpansions()
    command = "<command-message>p</command-message>\n<command-name>/p</command-name>"
    blocks = [{"type": "text", "text": text} for text in ("one", "two")]
    body = {"type": "user", "isMeta": True, "message": {"content": blocks}}
    expansions.take({"type": "user", "message": {"content": command}}, None)
    expansions.take(body, "prompt")
    (event,) = expansions.drain()
    assert [(p.text, p.expansion.record) for p in event.parts] == [("one", body), ("two", None)]


def test_a_prompt_that_looks_like_a_skill_is_not_taken_for_one():
    item = {"role": "user", "content": [{"text": "<skill>\n<name>x</name>"}]}
    typed = item | {METADATA: {"content_item_kinds": ["user.text"]}}
    prompts = [Message("user", (Text("before"),))]
    assert [CodexExpansions().take(each, prompts) for each in (item, typed)] == [True, False]


def test_geminis_pieces_become_one_part_for_each_file():
    pieces = [
        "see @a and @b",
        "\n--- Content from referenced files ---",
        *("\nContent from @a:\n", "first", "\nContent from @b:\n", "second"),
        "\n--- End of content ---",
    ]
    parts = with_referenced_files(list(map(Text, pieces)))
    assert [part.name for part in parts] == [None, "a", "b"]
    assert "".join(part.text for part in parts) == "".join(pieces)
