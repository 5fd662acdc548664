"""The daemon's end of a worker process."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from omni_daemon.features.exchange.worker import jobs
from omni_daemon.store.chain import Packed
from omni_daemon.system.processes import Child, open_child
from omni_protocol import paths
from omni_protocol.errors import OmniError


class Worker:
    def __init__(self, child: Child) -> None:
        self._child = child
        self.is_usable = True
        """This is false once a job has been left without its whole reply."""

    async def read(self, path: Path, kind: str | None) -> jobs.Reading | None:
        answer = await self._ask(jobs.Read(bytes(path), kind), jobs.Reading | None)
        reading: jobs.Reading | None = answer
        return reading

    async def fetch(self, indexes: list[int]) -> list[Packed]:
        return list(await self._ask(jobs.Fetch(indexes), list[Packed]))

    async def write(self, job: jobs.Write) -> list[str]:
        return list(await self._ask(job, list[str]))

    async def _ask(self, job: jobs.Job, result_type: Any) -> Any:
        self.is_usable = False
        await self._child.write(job)
        if (line := await anext(self._child.lines, None)) is None:
            death = (await self._child.exit_error()).problem.message
            hint = "The machine may have too little memory for it."
            raise OmniError("internal", f"omni's worker ended early ({death})", hint)
        self.is_usable = True
        reply = msgspec.json.decode(line, type=jobs.Reply)
        if reply.problem:
            raise OmniError.of(reply.problem)
        return msgspec.json.decode(reply.result, type=result_type)


@asynccontextmanager
async def open_worker(store: str) -> AsyncIterator[Worker]:
    command = [sys.executable, "-I", "-m", "omni_daemon.features.exchange.worker", store]
    # The usual index for temporary files may be memory. Of OMNI_HOME it uses only the log.
    env = {"TMPDIR": str(Path(store).parent), "OMNI_HOME": paths.state_folder()}
    async with open_child(command, "/", env) as child:
        yield Worker(child)
