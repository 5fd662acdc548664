import json
import re
import shlex
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from omni_daemon.mock_model import flatten
from omni_protocol import events
from omni_protocol.requests.send import Send
from tests.support.omni import PROGRAM, until
from tests.support.output import output_of
from tests.support.repository import Repository

AWKWARD = [
    "back\\slash \\n and C:\\new",
    "windows\r\nlines\r\n",
    "# a heading\n#not a comment",
    "above\n>8\nbelow",
    "drop 0",
    "trailing\n\n\n",
    "  \ttab, 漢字, \u2028 and a lone \r",
]


def converse(omni, *prompts):
    daemon = omni.connect()
    for prompt in prompts:
        session = daemon.call(Send(text=prompt, follow=True)).session.id
        until(daemon, events.TurnEnded)
    omni.env["OMNI_SESSION"] = session
    return session


def kept_files(error):
    return [Path(path) for path in re.findall(r"/\S+/kept/[^\s,]+", error)]


def test_the_editor_drops_edits_and_reorders_and_undo_brings_it_back(omni, model):
    session = converse(omni, "one", "two", "three")
    editor = omni.editor("""
if name == 'omni-plan.txt':
    assert '\\npick 0 [user] one  (~1)\\npick 1 [assistant] echo: one' in text, text
    text = 'p 4-5\\n# pick 2\\n\\ne 1 [user]\\nd 0\\n'
else:
    assert text.endswith('# [user] one\\n>8\\necho: one\\n'), text
    text = text.replace('echo: one', 'changed')
""")
    assert re.fullmatch(
        r"Dropped 3, edited 1; ~\d+ → ~\d+ tokens\. Undo with .*", omni("edit-history", env=editor)
    )
    omni("send", "next")
    assert model.last.texts == ["three", "echo: three", "changed", "next"]
    assert "turn: next" in omni("undo")
    assert "edit: dropped messages 0, 2-3; edited reply 1" in omni("undo")
    assert len(omni.texts()) == 6
    omni("redo")
    omni("send", "other")
    assert "nothing to redo" in omni.fails("redo")
    omni("undo", "--to", "3")
    assert omni.texts(session)[-1] == "echo: three"
    kinds = [revision["kind"] for revision in omni.json("log")]
    assert kinds[::-1] == [
        "start",
        *["turn"] * 3,
        "edit",
        "turn",
        "undo",
        "undo",
        "redo",
        "turn",
        "restore",
    ]


@pytest.mark.parametrize(
    "saving",
    [
        "pass",
        "text = text.replace('\\r\\n', '\\n').replace('\\n', '\\r\\n')",
        "text = '\\ufeff' + text",
    ],
)
def test_saving_every_message_unchanged_changes_no_byte(omni, saving):
    converse(omni, *AWKWARD)
    before, log = omni.json("show"), omni.json("log")
    editor = omni.editor(
        f"if name == 'omni-plan.txt': text = text.replace('pick', 'edit')\n{saving}"
    )
    assert omni("edit-history", env=editor) == "Nothing changed."
    assert (omni.json("show"), omni.json("log")) == (before, log)


def test_an_edit_keeps_the_rest_of_an_awkward_message(omni):
    converse(omni, "".join(AWKWARD))
    omni(
        "edit-history",
        "--plan",
        "-",
        stdin="edit 0\ndrop 1",
        env=omni.editor("text = text.replace('heading', 'title')"),
    )
    assert omni.texts() == ["".join(AWKWARD).replace("heading", "title")]


def test_all_errors_come_at_once_and_the_plan_is_kept(omni):
    converse(omni, "one", "two")
    plan = "keep 0\npick 9\npick 1 [user]\nedit 2 [robot]\ndrop 3\npick 3\ndrop\ndrop 3-1\n"
    error = omni.fails("edit-history", status=2, env=omni.editor(f"text = {plan!r}"))
    assert re.findall(r"line (\d+):", error) == ["1", "2", "3", "4", "6", "7", "8"]
    assert [path.read_text() for path in kept_files(error)] == [plan]
    assert len(omni.texts()) == 4


def test_an_empty_plan_or_a_failed_editor_changes_nothing(omni):
    session = converse(omni, "one", "two")
    before = omni.json("show")
    assert "Cancelled" in omni.run("edit-history", env=omni.editor("text = '# nothing'")).stderr
    assert "exited with status 1" in omni.fails("edit-history")
    assert omni.json("show", session) == before


def test_text_typed_over_a_plans_preview_changes_nothing(omni):
    session = converse(omni, "one", "two")
    before = omni.json("show")
    typed = omni.run("edit-history", env=omni.editor("text = text.replace('] two', '] new words')"))
    assert "line 5" in typed.stderr and "`edit`" in typed.stderr
    assert omni.json("show", session) == before


def test_a_dry_run_changes_nothing(omni):
    session = converse(omni, "one", "two")
    before = omni.json("show")
    assert "dropped 3 [assistant] echo: two" in omni(
        "edit-history", "--plan", "-", "--dry-run", stdin="p 0-2"
    )
    assert omni.json("show", session) == before


def test_a_plan_with_fork_leaves_the_source_alone(omni):
    session = converse(omni, "one", "two")
    before = omni.json("show")
    fork = omni("edit-history", "--plan", "-", "--fork", stdin="pick 2-3")
    assert omni.texts(fork) == ["two", "echo: two"]
    assert omni.json("show", session) == before


def test_a_turn_that_arrives_while_the_plan_is_open_survives(omni):
    converse(omni, "one", "two")
    meanwhile = f"os.system({shlex.join([str(PROGRAM), 'send', 'late'])!r})"
    omni("edit-history", env=omni.editor(f"{meanwhile}\ntext = 'pick 2-3'"))
    assert omni.texts() == ["two", "echo: two", "late", "echo: late"]


def test_an_edit_that_lands_meanwhile_refuses_the_plan_and_keeps_the_text(omni):
    converse(omni, "one", "two")
    editor = omni.editor(f"""
if name == 'omni-plan.txt':
    text = text.replace('pick 0', 'edit 0')
else:
    os.system('echo pick 2-3 | {PROGRAM} edit-history --plan -')
    text = text.replace('one', 'precious')
""")
    error = omni.fails("edit-history", env=editor)
    plan, message = kept_files(error)
    assert message.read_text() == "precious"
    assert "was changed after" in omni.fails("edit-history", "--plan", plan)
    assert omni.texts() == ["two", "echo: two"]


def test_history_cannot_change_while_a_turn_runs_but_can_be_forked(omni, model):
    session = converse(omni, "one")
    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    for words in (
        ["edit-history"],
        ["edit-history", "--plan", "-"],
        ["undo"],
        ["set", "-e", "demo"],
    ):
        assert "A turn is running" in omni.fails(*words, stdin="pick 0")
    omni("rerun", session, "2", "instead", "--yes")
    assert model.last.texts == ["one", "echo: one", "instead"]
    model.release()
    assert sender.wait() == 0
    assert omni.texts(session) == ["one", "echo: one", "HANG", "w0 w1 w2 released"]


@pytest.mark.slow
def test_a_call_is_never_parted_from_its_result(omni, model):
    omni("send", "-e", "claude", "RUN echo left ;; RUN echo right")

    def after(plan):
        omni("edit-history", "--plan", "-", stdin=plan, env={"OMNI_EDITOR": "true"})
        omni("send", "next")
        omni.assert_request_is_context()
        omni("undo", "--to", "1")
        return [item.content if item.kind == "result" else item.kind for item in model.last.items]

    assert after("pick 0\npick 2-4") == ["text"] * 3
    assert after("pick 0-2\npick 4").count("[result removed]") == 1
    assert after("pick 0-1\nedit 2 [user]\npick 3-4").count("[result removed]") == 1
    error = omni.fails("edit-history", "--plan", "-", stdin="p 0\np 2\np 1\np 3-4", status=2)
    assert "line 2: result 2 must directly follow its call, message 1" in error


@pytest.mark.slow
def test_signed_thinking_goes_after_an_edit_and_returns_with_undo(omni, model):
    omni("send", "-e", "claude", "THINK one")
    omni("send", "two")
    (signed,) = (item for item in model.last.items if item.kind == "thinking")
    omni("edit-history", "--plan", "-", stdin="edit 0\npick 1-3", env=omni.editor("text += 'more'"))
    omni("send", "three")
    assert signed.id.encode() not in model.last.raw
    omni("undo", "--to", "2")
    omni("send", "three")
    assert signed in model.last.items


def test_trim_shortens_results_and_removes_attachments(omni):
    calls = [{"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    path = omni.project / "chat.json"
    messages = [
        {"role": "user", "content": [image, {"type": "text", "text": "look"}]},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c1", "content": f"start {'x' * 50_000} end"},
        {"role": "assistant", "content": "seen"},
    ]
    path.write_text(json.dumps(messages))
    assert omni("edit-history", "-F", path, "--trim-over", "1000").startswith("Trimmed 1; ~14,")
    slim = json.loads(path.read_text())
    assert re.fullmatch(r"start x+\n\[… \d+ characters trimmed …\]\nx+ end", slim[2]["content"])
    assert (slim[:2], slim[3]) == (messages[:2], messages[3])
    omni("-F", path, "-b", env=omni.editor("text = text.replace('pick 0', 'trim 0')"))
    assert "AAAA" not in path.read_text()
    assert "look" in path.read_text()


def test_squash_replaces_messages_with_an_edited_summary(omni, model):
    converse(omni, "one", "two", "three")
    editor = omni.editor(
        "text = 's 0-3\\np 4-5' if name == 'omni-plan.txt' else text + 'and my note'"
    )
    omni("edit-history", env=editor)
    assert model.last.texts[:-1] == ["one", "echo: one", "two", "echo: two"]
    summary, *rest = omni.texts()
    assert "echo: Summarise" in summary
    assert summary.endswith("and my note")
    assert rest == ["three", "echo: three"]
    context = flatten(omni.transcript(command="context").messages)
    omni("send", "next")
    assert model.last.items[:-1] == context


def test_a_plan_of_only_drops_is_refused(omni):
    converse(omni, "one", "two")
    assert "pick 2-3" in omni.fails("edit-history", "--plan", "-", stdin="drop 0-1", status=2)
    assert len(omni.texts()) == 4


def test_a_result_says_how_many_messages_were_not_listed(omni):
    converse(omni, "one", "two")
    result = omni.run("edit-history", "--plan", "-", "--dry-run", "--json", stdin="pick 0")
    assert json.loads(result.stdout)["unlisted"] == 3
    assert "not listed in the plan: 3" in result.stderr


def test_trimming_keeps_a_compactions_summary(omni):
    omni("send", "-e", "claude", "--permissions", "all", "RUN seq 3000")
    omni("send", "two")
    omni("send", "/compact")
    before = omni.texts(command="context")
    assert omni("edit-history", "--trim-over", "500").startswith("Trimmed 1")
    assert omni.texts(command="context") == before
    omni("send", "next")
    omni.assert_request_is_context()


def test_dropping_a_turn_says_so_only_if_it_changed_files(omni):
    Repository(omni.project, omni.sealed.home).init({"a.txt": "one\n"})
    omni("send", "-e", "claude", "--permissions", "all", "RUN touch made")
    omni("send", "RUN true")
    dry_run = ("edit-history", "--plan", "-", "--dry-run")
    assert "files stay" in omni.run(*dry_run, stdin="drop 0-3\npick 4-7").stderr
    assert "files" not in omni.run(*dry_run, stdin="pick 0-3\ndrop 4-7").stderr


@pytest.mark.parametrize("engine", ["chat", "claude", "codex", "gemini"])
@pytest.mark.slow
def test_only_a_whole_summary_is_applied_and_each_is_counted(omni, model, engine):
    omni("send", "-e", engine, "one")
    squash = ("edit-history", "--plan", "-")
    before = omni.transcript()
    for shortfall in ("length", "refusal", "empty"):
        model.cut_next(shortfall, times=20)
        omni.fails(*squash, stdin="squash 0-1")
        model.recover()
    refused = omni.transcript()
    assert refused.messages == before.messages
    assert refused.session.usage.output_tokens > before.session.usage.output_tokens
    omni(*squash, stdin="squash 0-1")
    assert omni.transcript().session.usage.output_tokens > refused.session.usage.output_tokens
    (summary,) = omni.texts()
    assert "echo: Summarise" in summary
    assert "END OF SUMMARY" not in summary


def test_a_squash_that_the_model_cannot_read_whole_is_refused_unpaid(omni, model):
    converse(omni, "one " * 500, "two")
    omni.configure(chat="context_tokens = 1000")
    assert "in parts" in omni.fails("edit-history", "--plan", "-", stdin="squash 0-3")
    assert len(model.requests) == 2


def test_a_chat_file_is_left_alone_by_a_plan_of_only_drops(omni):
    path = omni.project / "chat.json"
    path.write_text(before := json.dumps([{"role": "user", "content": word} for word in "abc"]))
    omni.fails("-F", path, "-b", "--plan", "-", stdin="drop 1", status=2)
    assert path.read_text() == before


@pytest.mark.slow
def test_a_summary_that_codex_asked_for_again_is_not_stitched_together(omni, model):
    config = omni.sealed.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("max_retries = 0", "max_retries = 1"))
    omni("send", "-e", "codex", "one")
    model.cut_next("refusal")
    assert "cut short" in omni.fails("edit-history", "--plan", "-", stdin="squash 0-1")


def test_the_editor_gets_a_plan_that_explains_itself(example):
    assert output_of(example, "edit-history", "parser", env={"OMNI_EDITOR": "cat"}) == snapshot("""\
Nothing changed.
--- stderr
# Turn 1: 0-1 (~12 tokens)
pick 0 [user] Write a parser.  (~5)
pick 1 [assistant] echo: Write a parser.  (~7)
# Turn 2: 2-3 (~12 tokens)
pick 2 [user] Add tests for it.  (~5)
pick 3 [assistant] echo: Add tests for it.  (~7)

# 4 messages, about 24 tokens in the context.
#
# p, pick    keep the message; pick other:7-9 or other@3:7-9 copies those of another session
# e, edit    change its text or a tool call's input; a new [role] here changes its role
# d, drop    remove it; so does removing its line
# t, trim    keep only the two ends of a tool output, and remove attachments
# s, squash  replace a run of messages with a summary
# r, replay  send the prompt again, and take the new reply in place of the old
# i, insert  add a message: insert [user] TEXT; without TEXT the editor opens
# replace    change a text everywhere: replace "8080" "9090"
# slim       mask the old tool outputs and inputs, as --slim does
#
# Lines can be reordered, and an index can be a range: drop 4-19
# The text after the role is only for reading. A plan with no commands cancels.
# Made for history 4n4
""")


def test_a_dry_run_lists_what_would_change(example):
    assert output_of(
        example,
        "edit-history",
        "parser",
        "--plan",
        "-",
        "--dry-run",
        stdin="drop 0-1\npick 2-3",
    ) == snapshot("""\
dropped 0 [user] Write a parser.
dropped 1 [assistant] echo: Write a parser.
Dropped 2; ~24 → ~12 tokens. This was a dry run.
""")


def test_a_mistake_in_a_plan_names_its_line(example):
    assert output_of(
        example, "edit-history", "parser", "--plan", "-", stdin="pick 0\nkeep 1"
    ) == snapshot("""\
--- stderr
error: The plan has errors, and nothing was changed:
  line 2: unknown command 'keep'; use pick, edit, drop, trim, squash, replay, insert, \
replace or slim
--- exit 2
""")
