import pytest

from omni_daemon.history.changes import two_ends
from omni_daemon.history.instructions import LEFT_OUT, without_instructions
from omni_daemon.history.markup import plain_words
from omni_daemon.history.visible import visible
from omni_protocol.messages import (
    Compaction,
    Expansion,
    Message,
    Note,
    Opaque,
    Text,
    Thinking,
    ToolResult,
)

REMINDER = "<system-reminder>\nRules.\n</system-reminder>"
CONTEXT = "\n\n--- Newly Discovered Project Context ---\nRules.\n--- End Project Context ---"


def result(*texts):
    return Message("tool", (ToolResult("call", tuple(map(Text, texts))),))


@pytest.mark.parametrize(
    "texts",
    [
        [f"output\n\n{REMINDER}\n"],
        [f"output\n\n{REMINDER}\n\n{REMINDER}"],
        ["output", REMINDER],
        [f"output{CONTEXT}\n\n<hook_context>Rules.</hook_context>"],
    ],
)
def test_what_an_engine_appends_to_a_result_is_left_out(texts):
    assert without_instructions(result(*texts)).text == "output"


def test_instructions_whose_beginning_was_trimmed_away_are_left_out():
    assert "Rules" not in without_instructions(result(two_ends("x" * 999 + CONTEXT, 80))).text


def test_the_same_tags_inside_an_output_stay():
    printed = result(f"a file\n{REMINDER}{CONTEXT}\nits end")
    assert without_instructions(printed) == printed


@pytest.mark.parametrize("text", [REMINDER, "Stop hook feedback:\nRules.", "<hook_prompt>Rules."])
def test_a_message_that_only_instructs_gives_way_to_a_line_that_says_so(text):
    message = Message("user", (Text(text),), engine="claude", synthetic=True)
    assert without_instructions(message).text == LEFT_OUT


def test_a_prompt_typed_in_omni_is_never_taken_for_instructions():
    prompt = Message("user", (Text(REMINDER),))
    assert without_instructions(prompt) == prompt


def test_reasoning_that_cannot_be_read_is_left_out_even_where_signatures_stay():
    encrypted = (Thinking("", "signed"), Opaque({"type": "redacted_thinking", "data": "x"}))
    reply = Message("assistant", (*encrypted, Thinking("hm", "signed")), engine="claude")
    assert visible(reply, signed=True).parts == (Thinking("hm", "signed"),)


def test_an_encrypted_summary_gives_way_to_a_note():
    summary = Message("user", (Opaque({"item": {}}, "m1"),), engine="codex", synthetic=True)
    assert isinstance(visible(Compaction((Message("user", (Text("kept"),)), summary))), Note)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<command-name>/model</command-name>\n<command-args>opus</command-args>", "/model opus"),
        ("<command-message>init</command-message>\n<command-name>/init</command-name>", "/init"),
        ("<local-command-stdout>\x1b[1mDone\x1b[22m</local-command-stdout>", "Done"),
        ("<local-command-stdout></local-command-stdout>", "(no output)"),
        ("<bash-input>ls</bash-input>", "! ls"),
        ("<bash-input>ls</bash-input>\n<bash-stdout>a.py\n</bash-stdout>", "! ls\na.py"),
        ("<bash-stdout>a</bash-stdout><bash-stderr>b</bash-stderr>", "a\nb"),
        ("about <command-name>x</command-name>", "about <command-name>x</command-name>"),
    ],
)
def test_claudes_markup_reads_as_what_was_typed_or_printed(text, words):
    assert plain_words(text) == words


def test_a_file_that_a_prompt_named_stays_without_the_engines_record_of_it():
    file = Text("hello", "a.txt", Expansion(engine="claude", record={"unseen": "words"}))
    shown = visible(Message("user", (file, Text("Read @a.txt"))))
    assert shown.parts == (Text("hello", "a.txt"), Text("Read @a.txt"))


def test_claudes_record_of_its_instructions_is_left_out():
    memory = Opaque({"line": {"attachment": {"type": "nested_memory"}}})
    assert without_instructions(Message("assistant", (memory, Text("a")))).parts == (Text("a"),)


def test_content_of_an_unknown_type_stays_but_encrypted_reasoning_does_not():
    image, secret = Opaque({"type": "image"}), Opaque({"type": "redacted_thinking"})
    assert visible(Message("assistant", (secret, image), engine="claude")).parts == (image,)


def test_a_readable_summary_stays():
    summary = Compaction((Message("user", (Text("sum"),), synthetic=True),))
    assert visible(summary) == summary
