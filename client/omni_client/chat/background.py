"""Runs slow work while the chat goes on answering keys."""

import asyncio
from collections.abc import Awaitable

from prompt_toolkit.application import get_app

from omni_client.chat.state import Chat


def in_background(chat: Chat, work: Awaitable[object]) -> "asyncio.Task[None]":
    async def run() -> None:
        with chat.reporting():
            await work

    return get_app().create_background_task(run())
