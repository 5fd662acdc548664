"""The files through which omni gives a running Gemini its history, and follows its turns."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.gemini import paths, settings, writer
from omni_daemon.engines.gemini.errors import MEDIA_BESIDE
from omni_daemon.engines.gemini.session_file import Recording
from omni_daemon.engines.gemini.turns import Turn
from omni_daemon.engines.scratch import Scratch, remove_all
from omni_protocol.messages import Message


def responses_path(scratch: Scratch) -> Path:
    return scratch.folder / "responses.jsonl"


class LiveFiles:
    """Its methods block."""

    def __init__(self, launch: Launch, session_id: str, scratch: Scratch) -> None:
        self.folder = paths.project_folder(launch.env, launch.cwd)
        self.subagent_records = paths.subagent_records(self.folder, session_id)
        self.recording = Recording()
        self._session_id = session_id
        self._instructions: list[str] = []
        self._session: paths.Follower | None = None
        for trace in paths.records(self.folder, session_id):
            scratch.own(trace)
        for output in paths.outputs(self.folder, session_id):
            scratch.leave(output.parent, f"{output.name}*")
        responses_path(scratch).touch()
        self._responses = paths.Follower(responses_path(scratch))

    def write(self, launch: Launch, history: Sequence[Message], repairs: frozenset[str]) -> None:
        """Replaces the session file.

        Gemini opens each history that it loads with the date, the files and the project's
        instructions. The last opening is kept, so that the provider's cache still hits, unless
        the conversation starts afresh or the instructions have changed.
        """
        instructions = list(settings.project_instructions(launch))
        is_continued = history and instructions == self._instructions
        opening = self.recording.opening if is_continued else None
        self._instructions = instructions
        path = paths.session_path(self.folder, self._session_id)
        nest = writer.nests_media(settings.model(launch)) and MEDIA_BESIDE.name not in repairs
        lines = writer.session_lines(self._session_id, history, nest_media=nest, opening=opening)
        paths.write(path, lines)
        if self._session:
            self._session.close()
        self._session, self.recording = paths.Follower(path), Recording()

    def bring_plans(self, history: Sequence[Message]) -> None:
        """Copies the plans that the history names, since Gemini looks only under its own id."""
        plan = re.compile(re.escape(f"{self.folder}{os.sep}") + r"[\w-]+/plans/[\w.-]+\.md")
        texts = (each.text for each in history if each.result and not each.result.is_error)
        latest = {Path(found).name: found for text in texts for found in plan.findall(text)}
        own = self.folder / self._session_id / "plans"
        for name, source in latest.items():
            with suppress(OSError):
                own.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, own / name, follow_symlinks=False)

    @contextmanager
    def outputs_set_aside(self) -> Iterator[None]:
        """A load deletes the plans and the long results under its id, which the model may need."""
        outputs = [each for each in paths.outputs(self.folder, self._session_id) if each.is_dir()]
        moves = {output: output.rename(output.with_suffix(".kept")) for output in outputs}
        try:
            yield
        finally:
            for output, kept in moves.items():
                remove_all([output])
                kept.rename(output)

    def read_on(self, turn: Turn) -> None:
        for line in self._session.new_lines() if self._session else ():
            if record := self.recording.feed(line):
                turn.add(record)
        # This comes second, because a response is recorded before its reply is filed.
        for line in self._responses.new_lines():
            turn.responses.feed(line)

    def close(self) -> None:
        self._responses.close()
        if self._session:
            self._session.close()
