"""Every known difference from a vendor's program. docs/engines.md has the same table."""

import re
from dataclasses import dataclass

from omni_daemon.mock_model.request import sign
from tests.differential.disturbances import DISTURBANCES
from tests.differential.scenarios import SESSIONS

_ENGINES = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini"}


@dataclass(frozen=True, kw_only=True)
class Difference:
    name: str
    reason: str
    sessions: str
    """A pattern for the names of the sessions in which it appears."""
    after: tuple[str, ...] = ()
    """The disturbances after which it appears. With none, it is there from the start."""
    native: str | None = None
    """A pattern for the text that only the vendor's program produces."""
    instead: str = ""
    """What omni has in that place. If omni has the vendor's text again, the comparison fails."""
    omni: str | None = None
    """A pattern for the text that only omni produces."""

    def appears(self, session, disturbance):
        is_disturbed = not DISTURBANCES[disturbance].spares(SESSIONS[session])
        is_due = not self.after or (disturbance in self.after and is_disturbed)
        return is_due and bool(re.fullmatch(self.sessions, session))

    @property
    def row(self):
        engine = _ENGINES[self.sessions.partition("-")[0]]
        after = ", ".join(self.after) or "always"
        return f"| {self.name} | {engine} | {after} | {self.reason} |"


def _line(start):
    """Matches a whole part of a message, by how its text starts."""
    return rf'^  {{"text": "{re.escape(start)}.*\n'


def _message(role, start):
    return rf'^message: {{.*"role": "{role}".*\n{_line(start)}'


_NOTICE = r"[Notice from omni]\n"

DIFFERENCES = [
    Difference(
        name="Reasoning shown",
        reason="omni asks for summaries of the reasoning, so that it can show them",
        sessions="claude-.*",
        native=r'(?<=^thinking: {"display": ")(updates|omitted)',
        instead="summarized",
    ),
    Difference(
        name="No interrupt marker",
        reason='The model does not get the line "[Request interrupted by user]". '
        "omni keeps a stopped turn in one form, which every engine can take",
        sessions="claude-.*",
        after=("interrupt",),
        native=_line("[Request interrupted by user]"),
    ),
    Difference(
        name="No marker for a stopped command",
        reason="The call's result says that it was stopped, but no such line follows it",
        sessions="claude-(files|cd|jobs|modes)",
        after=("command",),
        native=_line("[Request interrupted by user for tool use]"),
    ),
    Difference(
        name="Notice of a job",
        reason="omni tells the model in its own words that a job has ended, or stays with the "
        "source of the fork",
        sessions="claude-jobs",
        after=("fork", "daemon"),
        native=_line(r"<system-reminder>\n[SYSTEM NOTIFICATION"),
        omni=_line(_NOTICE),
    ),
    Difference(
        name="Reasoning shown",
        reason="omni asks for summaries of the reasoning, unless you set `model_reasoning_summary`",
        sessions="codex-.*",
        omni=r', "summary": "auto"(?=}$)',
    ),
    Difference(
        name="More is asked",
        reason="Under `ask` the model is told of omni's [approval policy](#permission-modes), "
        "unless Codex's settings have one",
        sessions="codex-agents",
        native=r"# Escalation Requests\\n.*?(?=</permissions instructions>)",
        omni=r"# Approval Requests\\n\\nApproval policy is `granular`.*?(?=</permissions inst)",
    ),
    Difference(
        name="Stopped reply kept",
        reason="The model gets what it had said, as in `omni context`. "
        "Codex alone drops that, and adds a `<turn_aborted>` message",
        sessions="codex-.*",
        after=("interrupt",),
        native=_message("(user|developer)", "<turn_aborted>"),
        omni=_message("assistant", "w0 w1 w2 "),
    ),
    Difference(
        name="No marker for a stopped command",
        reason="There is no `<turn_aborted>` message. The call's result says that it was stopped",
        sessions="codex-.*",
        after=("command",),
        native=_message("(user|developer)", "<turn_aborted>"),
    ),
    Difference(
        name="Cache key shared",
        reason="A fork keeps its source's `prompt_cache_key`, so the provider's cache can hit. "
        "Codex's own fork draws a new one",
        sessions="codex-.*",
        after=("fork",),
        native='(?<=^prompt_cache_key: ")<id>',
        instead="<first key>",
    ),
    Difference(
        name="Note of new instructions",
        reason="The model is told that AGENTS.md has changed, as after Codex's own resume. "
        "Codex left running does not notice",
        sessions="codex-files",
        after=("undo", "edit"),
        omni=r"^message: .*\n.*These AGENTS\.md instructions replace all.*\n",
    ),
    Difference(
        name="Notice of a job",
        reason="omni tells the model that a job has ended, is out of its reach, or stays with the "
        "source of the fork",
        sessions="codex-jobs",
        after=("undo", "edit", "fork", "daemon"),
        omni=_message("user", _NOTICE),
    ),
    Difference(
        name="Job out of reach",
        reason="A background command goes on and `omni jobs` reaches it, but the model's tools do "
        "not, because it belongs to the old thread. Codex's own rewind ends the command",
        sessions="codex-jobs",
        after=("undo", "edit"),
        native=r'Chunk ID: [^"]*Process exited with code 130[^"]*',
        omni="write_stdin failed: Unknown process id <job>",
    ),
    Difference(
        name="Note of running commands",
        reason="Codex tells the model at once that the new thread has no command running",
        sessions="codex-jobs",
        after=("undo", "edit"),
        native=_message("developer", "<command_sessions>none"),
        omni=_message("developer", "<command_sessions>none"),
    ),
    Difference(
        name="Sub-agent not listed",
        reason="`list_agents` leaves out a finished sub-agent until the model continues it, as "
        "after Codex's own resume",
        sessions="codex-agents",
        after=("undo", "edit"),
        native=r',{\\"agent_name\\":\\"/root/count\\",\\"agent_status\\":{[^}]*}}',
    ),
    Difference(
        name="Stopped turn kept",
        reason="The prompt and the partial reply stay in the history. Gemini alone forgets both",
        sessions="gemini-.*",
        after=("interrupt",),
        omni=_message("user", "HANG") + _message("model", "w0 w1 w2 "),
    ),
    Difference(
        name="Stopped command's result",
        reason="The model is told that you stopped it. Gemini alone says that the result was lost",
        sessions="gemini-jobs",
        after=("command",),
        native=r'"error": "Response was lost or interrupted\."',
        omni=r'"output": "<untrusted_context>\\nCommand was cancelled by user[^"]*"',
    ),
    Difference(
        name="Failed prompt kept",
        reason="The prompt stays in the history. Gemini alone forgets it",
        sessions="gemini-.*",
        after=("failure",),
        omni=_line("FAIL 400"),
    ),
    Difference(
        name="Instructions read again",
        reason="A changed GEMINI.md takes effect, as after its own resume. "
        "Gemini left running keeps the old text",
        sessions="gemini-files",
        after=tuple(each for each in DISTURBANCES if each != "command"),
        native="(?<=Indent with )tabs",
        instead="spaces",
    ),
    Difference(
        name="Signatures kept",
        reason="Calls keep their thought signatures. Gemini's own resume sends a placeholder",
        sessions="gemini-jobs",
        after=("fork", "daemon"),
        native="skip_thought_signature_validator",
        instead=sign("gemini", ""),
    ),
    Difference(
        name="Notice of a job",
        reason="omni tells the model that a job has ended, or stays with the source of the fork. "
        "Gemini alone does not",
        sessions="gemini-jobs",
        after=("fork", "daemon"),
        omni=_line(_NOTICE),
    ),
]


def set_aside(session, disturbance, native, omni):
    """Returns both texts without their declared differences, and the names of those now gone."""
    gone = []
    for each in DIFFERENCES:
        if each.appears(session, disturbance):
            start = "\nprompt after: " if each.after else ""
            native, is_in_native = _replaced(each.native, each.instead, native, start)
            omni, is_in_omni = _replaced(each.omni, "", omni, start)
            if not (is_in_native and is_in_omni):
                gone.append(each.name)
    return native, omni, gone


def _replaced(pattern, replacement, text, start):
    if pattern is None:
        return text, True
    index = text.index(start)
    rest, count = re.subn(pattern, replacement, text[index:], flags=re.MULTILINE)
    return text[:index] + rest, count > 0
