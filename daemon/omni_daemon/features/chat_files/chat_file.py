"""A chat file: a user's JSON file of OpenAI or Anthropic messages. All of this blocks."""

import json
import os
import stat
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omni_daemon.features.chat_files.json_source import ListEditor, Source, parse
from omni_daemon.features.chat_files.patch import Original, revise
from omni_daemon.features.chat_files.safe_write import replace_file, version_of
from omni_daemon.formats.anthropic import ANTHROPIC, is_unknown_content
from omni_daemon.formats.anthropic_blocks import parts_of
from omni_daemon.formats.form import Form, JsonObject, content_of
from omni_daemon.formats.openai import OPENAI
from omni_daemon.history.conversation import Conversation, stable_id
from omni_protocol import limits
from omni_protocol.decoding import decode_text
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Opaque, Thinking, text_of

_SYSTEM_ROLES = ("system", "developer")
_ROLES = (*_SYSTEM_ROLES, "user", "assistant", "tool", "function")
_FORMAT_HINT = (
    'A chat file is a JSON list of messages such as {"role": "user", "content": "Hi"}, '
    'or an object that has such a list under "messages".'
)


class ChatFile:
    """The contents of a chat file at the time that it was read."""

    @classmethod
    def read(cls, path: Path) -> "ChatFile":
        """An absent or blank file is an empty conversation, which `write` creates."""
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise OmniError("usage", f"{path} is not a regular file.", _FORMAT_HINT)
            if status.st_size > limits.FILE_BYTES:
                message = f"{path} is over {limits.FILE_BYTES // limits.MIB} MiB."
                raise OmniError("too_large", message, "Split it, or remove its attachments.")
            return cls(path, path.read_bytes(), status.st_mtime)
        except FileNotFoundError:
            return cls(path, None, time.time())
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}."
            raise OmniError("usage", message, "Check the path and its permissions.") from None
        except RecursionError:
            raise OmniError("usage", f"{path} is nested too deeply.", _FORMAT_HINT) from None

    def __init__(self, path: Path, data: bytes | None, modified: float) -> None:
        self.path = path
        self.exists = data is not None
        self.version = version_of(data)
        self._target = Path(os.path.realpath(path))
        self._encoding = json.detect_encoding(data or b"")
        document = self._parse(data or b"")
        self._fields = document.members() if isinstance(document.value, dict) else {}
        self._list = self._fields.get("messages", document)
        if not isinstance(self._list.value, list):
            raise OmniError("usage", f"{path} holds no list of messages.", _FORMAT_HINT)
        sources = self._list.items()
        records = [self._checked(source) for source in sources]
        self.form = self._form_of(sources)
        self._originals = self._read_records(sources, records, modified)
        self.messages = [message for entry in self._originals for message in entry.messages]
        self.system = self._system(records)

    def conversation(self) -> Conversation:
        """Returns the file as `omni import` takes it."""
        return Conversation(
            entries=list(self.messages),
            title=self.path.stem,
            system=self.system,
            warnings=self.warnings(),
        )

    def warnings(self) -> list[str]:
        """Warns of content in the file that not every engine will get."""
        count = sum(is_unknown_content(part) for message in self.messages for part in message.parts)
        warning = (
            f"{self.path} has content that omni cannot show, such as images given by address or "
            f"audio (items: {count}). It stays in the file, but the model may not get it."
        )
        return [warning] if count else []

    def require_writable(self) -> None:
        """Call this first, so that no editor or model produces text that cannot be saved."""
        folder = self._target.parent
        if not folder.is_dir():
            raise OmniError("not_found", f"The folder {folder} does not exist.", "Create it first.")
        for needed in (self._target, folder):
            if needed.exists() and not os.access(needed, os.W_OK):
                hint = "Make it writable, or work on a copy."
                raise OmniError("forbidden", f"{needed} is read-only.", hint)

    def write(
        self,
        messages: Sequence[Message],
        backup_folder: Path,
        replaces: Mapping[str, str] | None = None,
    ) -> Path | None:
        """Saves `messages`. Returns the backup's path, or None if the file was new or is unchanged.

        A message with an id from the file counts as untouched. `replaces` maps the id of an edited
        message to its old id. The caller must make sure that each tool call has its result.
        """
        records = revise(self.form, self._originals, messages, replaces or {})
        sources = [entry.source for entry in self._originals]
        if self.exists and records == sources:
            return None
        self.require_writable()
        text = ListEditor(self._list, sources).document(records)
        data = text.encode(self._encoding, "backslashreplace")  # This escapes a lone surrogate.
        try:
            return replace_file(self._target, self.version, data, backup_folder)
        except OSError as error:
            raise OmniError(
                "store",
                f"Cannot write {self.path}: {error}.",
                "It is as it was. Check the free space and the permissions.",
            ) from None

    def _parse(self, data: bytes) -> Source:
        text = decode_text(data, str(self.path))
        try:
            return parse(text if text.strip() else "[]\n")
        except json.JSONDecodeError as error:
            place = f"{self.path}, line {error.lineno}, column {error.colno}"
            message = f"{place}: not valid JSON ({error.msg.removesuffix(' at')})."
            hint = "Correct it there. JSON takes double quotes, no comments and no trailing comma."
            raise OmniError(
                "usage", message, _FORMAT_HINT if error.msg == "Extra data" else hint
            ) from None

    def _fault(self, source: Source, fault: str, hint: str = _FORMAT_HINT) -> OmniError:
        line = source.text.count("\n", 0, source.start) + 1
        index = self._list.items().index(source)
        return OmniError("usage", f"{self.path}, line {line}, messages[{index}]: {fault}.", hint)

    def _checked(self, source: Source) -> JsonObject:
        if not isinstance(source.value, dict) or "role" not in source.value:
            raise self._fault(source, 'it is not an object with a "role"')
        if source.value["role"] not in _ROLES:
            fault = f"its role is {json.dumps(source.value['role'])[:40]}"
            raise self._fault(source, fault, 'Write "system", "user", "assistant" or "tool".')
        record: JsonObject = source.valid_value()
        if record["role"] in _SYSTEM_ROLES:
            try:
                content_of(record)
            except ValueError as error:
                raise self._fault(source, str(error)) from None
        return record

    def _form_of(self, sources: list[Source]) -> Form:
        found: Form | None = None
        for source in sources:
            for form in (OPENAI, ANTHROPIC):
                if form.recognises(source.value):
                    if found and found is not form:
                        fault = f"it mixes the {form.name} form with the {found.name} form"
                        raise self._fault(source, fault, "Write the whole file in one of the two.")
                    found = form
        if found or any(source.value["role"] in _SYSTEM_ROLES for source in sources):
            return found or OPENAI
        # Plain text is the same in both forms, but the form matters once tool calls are added.
        settings: dict[str, Any] = {key: field.value for key, field in self._fields.items()}
        match settings:
            case {"system": _} | {"anthropic_version": _} | {"tools": [{"input_schema": _}, *_]}:
                return ANTHROPIC
            case {"model": str(model)} if model.startswith("claude"):
                return ANTHROPIC
        return OPENAI

    def _read_records(
        self, sources: list[Source], records: list[JsonObject], modified: float
    ) -> list[Original]:
        originals = [Original(source, []) for source in sources]
        unanswered: list[str] = []
        # Each id is a hash of the messages up to it, so a file that grows keeps its old ids.
        last_id = str(self._target)
        for place, ((source, messages), record) in enumerate(zip(originals, records, strict=True)):
            if record["role"] in _SYSTEM_ROLES:
                continue
            try:
                turns = self.form.read(record, unanswered, place)
            except ValueError as error:
                hint = f"Correct it to a message in {self.form.name} form."
                raise self._fault(source, str(error), hint) from None
            for role, parts in turns:
                last_id = stable_id(last_id, role, parts)
                private = any(isinstance(part, Thinking | Opaque) for part in parts)
                engine = self.form.engine if private else None
                messages.append(
                    Message(role, parts, last_id, modified, engine, literal=role == "user")
                )
        return originals

    def _system(self, records: list[JsonObject]) -> str | None:
        given = self._fields["system"].valid_value() if "system" in self._fields else None
        if not isinstance(given, str | list | None):
            message = f'{self.path}: "system" is neither a string nor a list.'
            raise OmniError("usage", message, "Write the instructions as one string.")
        prompts = [given, *(r.get("content") for r in records if r["role"] in _SYSTEM_ROLES)]
        return "\n\n".join(text_of(parts_of(prompt)) for prompt in prompts if prompt) or None
