"""`omni -F FILE`: continuing a chat file in a temporary session, and writing the reply back."""

import os
from pathlib import Path

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.chat_files.write_back import WriteBack, start_in_file
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import make_prompt, submit
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.errors import OmniError
from omni_protocol.requests.send import Accepted
from omni_protocol.requests.send_to_file import AwaitFile, SendToFile


async def read_chat_file(caller: Caller, name: str) -> ChatFile:
    path = Path(os.path.join(caller.cwd or "", name))
    if not path.is_absolute():
        raise OmniError("usage", f"{name} is a relative path.", "Give an absolute one.")
    return await trio.to_thread.run_sync(ChatFile.read, path)


@operation
async def send_to_file(daemon: Daemon, caller: Caller, request: SendToFile) -> Accepted:
    # The prompt is literal, because the file could not hold the effect of a `/command` or `@file`.
    prompt = make_prompt(request.text, request.attachments, literal=True)
    env = caller.required_env(daemon, None)
    file = await read_chat_file(caller, request.file)
    return await start_in_file(
        daemon,
        caller,
        WriteBack(daemon=daemon, file=file, start=file.messages),
        request.settings,
        lambda writer: submit(daemon, caller, writer, prompt, env=env, timeout=request.timeout),
        follow=request.follow,
    )


@operation
async def await_file(daemon: Daemon, caller: Caller, request: AwaitFile) -> str | None:
    if (wait := daemon.write_backs.get(request.session)) is None:
        raise OmniError("not_found", f"Session {request.session} is not continuing a chat file.")
    return await wait()
