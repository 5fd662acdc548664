"""The chat engine on llama.cpp and Ollama, with a real model. Only `make test-real` runs this.

A server counts the tokens that its model read. After each turn, that count must equal the size of
`omni context` by the model's own tokenizer, so nothing can have been left out on the way.
"""

from itertools import groupby
from pathlib import Path

import pytest

from omni_protocol import events
from omni_protocol.requests.interrupt import Interrupt
from tests.real import servers
from tests.support.engines import seal
from tests.support.messages import texts
from tests.support.model import ControlledModel
from tests.support.omni import running_omni, until
from tests.support.samples import PIXEL
from tests.support.talk import Talk
from tests.support.transcripts import ClaudeFile

WINDOW = 1024
SYSTEM = "Answer briefly."
QUESTION = "What is my dog's name?"
# Ollama's templates cannot refuse. Like Qwen's, this one has tools and hides calls beside a text.
LOSSY_TEMPLATE = '''TEMPLATE """{{ if .Tools }}{{ .Tools }}{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if .Content }}{{ .Content }}{{ else }}{{ range .ToolCalls }}{{ .Function.Arguments }}
{{- end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""'''
TOOLS_TEMPLATE = LOSSY_TEMPLATE.replace("{{ else }}", "{{ end }}{{ if .ToolCalls }}")

on_both = pytest.mark.parametrize("engine", ["llama", "ollama"])
on_all = pytest.mark.parametrize("engine", ["llama", "ollama", "strict-llama", "strict-ollama"])


@pytest.fixture(scope="module")
def real():
    """A daemon with an engine for each server, and `count`, which tokenizes a text."""
    here = Path(__file__).parent
    with (
        servers.llama_cpp(WINDOW) as llama,
        servers.llama_cpp(WINDOW, "--chat-template-file", here / "strict.jinja") as strict,
        servers.llama_cpp(WINDOW, "--chat-template-file", here / "tools.jinja") as tools,
        servers.ollama(WINDOW, smol="", strict=LOSSY_TEMPLATE, tools=TOOLS_TEMPLATE) as ollama,
        ControlledModel() as unused,
        seal(unused.url) as place,
        running_omni(place, unused) as omni,
    ):
        # So small a model seldom ends a summary by itself.
        short, long, sentence = "max_tokens = 24", "max_tokens = 300", 'extra_body.stop = ["."]'
        tables = (
            f'[engines.{name}]\nkind = "chat"\nbase_url = "{server.base_url.join("/v1")}"\n'
            f'model = "{model}"\ntemperature = 0\n{limit}\n'
            for name, server, model, limit in [
                ("llama", llama, "smol", short),
                ("ollama", ollama, "smol", short),
                ("strict-llama", strict, "smol", short),
                ("strict-ollama", ollama, "strict", short),
                ("tools-llama", tools, "smol", short),
                ("tools-ollama", ollama, "tools", short),
                ("long-llama", llama, "smol", long),
                ("long-ollama", ollama, "smol", long),
                ("sentence-llama", llama, "smol", f"{long}\n{sentence}"),
                ("sentence-ollama", ollama, "smol", f"{long}\n{sentence}"),
            ]
        )
        omni.configure(tables="".join(tables))
        omni.count = lambda text: len(
            llama.post("/tokenize", json={"content": text}).json()["tokens"]
        )
        yield omni


class RealTalk(Talk):
    def __init__(self, omni, engine, *said):
        """`said` are the prompts and replies so far."""
        super().__init__(omni, engine, system=SYSTEM)
        self.engine = engine
        if said:
            self.take(ClaudeFile(omni.env, omni.project, *said))

    def take(self, file):
        self.omni("import", file.path, "-e", self.engine, "--system", SYSTEM)
        self.id = self.omni.transcript().session.id

    def assert_model_got_context(self):
        *sent, reply = self.context()
        between = "\n\n" if self.engine.endswith("ollama") else "\n"
        turns = [("system", SYSTEM)]
        turns += [(each.role, between.join(part.text for part in each.parts)) for each in sent]
        if self.engine.endswith("ollama"):  # It joins messages in a row by itself.
            runs = groupby(turns, lambda turn: turn[0])
            turns = [(role, "\n\n".join(text for _, text in run)) for role, run in runs]
        prompt = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
        counted = self.shown().session.context_tokens
        assert counted == self.omni.count(f"{prompt}<|im_start|>assistant\n")
        assert reply.role == "assistant"

    def notes(self, *kinds):
        return [note.text for note in self.shown().notes if note.kind in kinds]


def about_rex(omni, engine):
    return RealTalk(omni, engine, "My dog is called Rex.", "That is a nice name.")


def with_a_call(omni, engine):
    file = ClaudeFile(omni.env, omni.project, "Look up my dog.")
    use = {"type": "tool_use", "id": "toolu_01", "name": "Bash", "input": {"command": "cat dog"}}
    file.say("assistant", [{"type": "text", "text": "I will look."}, use])
    file.result("toolu_01", "The dog is called Rex.")
    talk = RealTalk(omni, engine)
    talk.take(file)
    return talk


@on_both
def test_a_command_prints_the_models_reply(real, engine):
    assert "Paris" in real("send", "--new", "-e", engine, "What is the capital of France?")


@on_both
def test_an_edit_changes_the_answer(real, engine):
    talk = about_rex(real, engine)
    assert "Rex" in talk.say(QUESTION).reply
    talk.edit("edit 0\npick 1", {0: "My dog is called Bella."})
    answer = talk.say(QUESTION).reply
    assert "Bella" in answer and "Rex" not in answer


@on_both
def test_a_rerun_remembers_only_what_came_before(real, engine):
    talk = about_rex(real, engine)
    talk.say("I have renamed my dog to Bella.")
    answer = talk.rerun(talk.id, 2, QUESTION).reply
    assert "Rex" in answer and "Bella" not in answer


@on_both
def test_an_interrupted_reply_is_kept_and_the_session_goes_on(real, engine):
    talk = RealTalk(real, f"long-{engine}")
    accepted = talk.begin("Write a long story about a dog.")
    first = until(talk.daemon, events.Delta).text
    talk.daemon.call(Interrupt(session=talk.id))
    assert talk.end(accepted, status="stopped").reply.startswith(first)
    real("set", talk.id, "-e", engine)
    talk.say("Go on.")
    assert talk.context()[1].text.startswith(first)


@on_both
def test_a_squash_puts_the_models_summary_in_place(real, engine):
    talk = about_rex(real, f"sentence-{engine}")
    real("edit-history", talk.id, "--plan", "-", stdin="squash 0-1")
    [summary] = talk.context()
    assert "Rex" in summary.text
    assert "Rex" in talk.say(QUESTION).reply


@on_both
@pytest.mark.parametrize(
    "filler", ["It is a fine day. " * 12, "ᚠᚢᚦᚨᚱᚲ" * 4], ids=["prose", "dense"]
)
def test_a_history_beyond_the_window_is_cut_by_omni(real, engine, filler):
    """The model spends a token on each byte of the dense text, far more than omni expects."""
    talk = RealTalk(real, engine, *[filler] * 40, "My dog is called Rex.", "That is a nice name.")
    talk.say(QUESTION)
    assert talk.shown().session.window == WINDOW
    assert talk.notes("cut")
    assert texts(talk.context()[-4:-1]) == [
        "My dog is called Rex.",
        "That is a nice name.",
        QUESTION,
    ]


@on_both
def test_a_prompt_beyond_the_window_is_refused_and_not_cut(real, engine):
    outcome = RealTalk(real, engine).say("ᚠᚢᚦᚨᚱᚲ" * 70, status="failed")
    assert outcome.problem.kind == "context_too_long"


@on_all
def test_a_history_without_its_reply_is_accepted(real, engine):
    talk = about_rex(real, engine)
    talk.edit("pick 0")
    assert "Rex" in talk.say(QUESTION).reply


@on_both
def test_calls_stay_real_turns_if_the_template_shows_them(real, engine):
    talk = with_a_call(real, f"tools-{engine}")
    real("send", talk.id, QUESTION)
    assert [message.role for message in talk.context()[:3]] == ["user", "assistant", "tool"]
    assert not talk.notes("repair")


@on_all
def test_another_engines_tool_call_reaches_the_model(real, engine):
    talk = with_a_call(real, engine)
    talk.say(QUESTION)
    assert "cat dog" in talk.context()[1].text
    assert "sent as text" in talk.notes("repair")[0]


@on_both
def test_an_image_that_the_model_cannot_see_is_left_out_with_a_note(real, engine):
    talk = RealTalk(real, engine)
    talk.say("What is this?", attachments=(PIXEL,))
    assert "no images" in talk.notes("repair")[0]
