"""A session's background jobs, which outlive the engine's part in the conversation."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from textwrap import indent

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.engines import registry
from omni_daemon.runtime.pool.process import EngineProcess, EngineState
from omni_daemon.store import jobs
from omni_daemon.store.jobs import Loss
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import TolerantNursery, contained
from omni_protocol.errors import OmniError
from omni_protocol.settings import Permissions, is_stricter
from omni_protocol.views import Job

Update = Callable[[Callable[[Writer], None]], Awaitable[None]]

_LOST = Loss("was ended with the engine that ran it", spares_timers=True)
_REPLACED = replace(_LOST, has_successor=True)
_ENDED = Loss("has ended")
_STOPPED = Loss("was stopped by the user")
_NOT_SET = Loss("came due or expired while it was paused, and will not run")
_OTHER_ENGINE = Loss("has ended, since the session has moved to another engine")
_STOP_SECONDS, _POLL_SECONDS = 10, 0.02


class SessionJobs:
    def __init__(
        self,
        nursery: TolerantNursery,
        update: Update,
        paused: Callable[[], list[Job]],
        mode: Callable[[], Permissions],
        show: Callable[[heard.AgentChanged | heard.AgentSaid], Awaitable[None]],
    ) -> None:
        self._nursery, self._update, self._stored_paused = nursery, update, paused
        self._mode, self._show = mode, show
        self._changing_mode = trio.StrictFIFOLock()
        self._lost: dict[str, Loss] = {}
        self._heir: EngineProcess | None = None
        """The engine that was given the paused timers, until it has reported them."""
        self.hosts: list[EngineProcess] = []
        """The running engines that have had a job: the session's own, and retired ones."""

    @property
    def running(self) -> list[Job]:
        return [job for host in self.hosts for job in host.jobs]

    @property
    def paused(self) -> list[Job]:
        """The timers that wait for an engine. Only the store has them, so they outlive a daemon."""
        running = {job.id for job in self.running}
        return [job for job in self._stored_paused() if job.id not in running]

    async def end_timers_unless_for(self, kind: str) -> None:
        """Ends the paused timers that an engine of this kind cannot set."""
        await self._settle()
        if foreign := [job for job in self.paused if job.timer and job.timer.engine != kind]:
            await self._save(foreign, _OTHER_ENGINE)

    def give_timers(self, engine: EngineProcess) -> None:
        """Has an engine that is not loaded yet set the paused timers again."""
        engine.set_timers(paused := self.paused)
        self._heir = engine if paused else None

    async def changed(self, host: EngineProcess) -> None:
        """Stores the jobs after the session's own engine has reported them."""
        if host.jobs and host not in self.hosts:
            self.hosts.append(host)
            self._nursery.start_soon(self._notice_end, host)
        if host is self._heir:
            self._heir = None
            await self._save(host.timers, _NOT_SET)
        else:
            await self._save()

    async def retire(self, engine: EngineProcess) -> None:
        """Ends an engine that is being replaced, or keeps it for as long as its jobs run."""
        before = engine.jobs

        async def hear(event: heard.Event) -> None:
            nonlocal before
            if isinstance(event, heard.AgentChanged | heard.AgentSaid):
                await self._show(event)
            elif isinstance(event, heard.Jobs):
                is_retired = engine.state is EngineState.RETIRED
                ended, before = before, event.running
                await self._save(ended, _ENDED if is_retired else _REPLACED, event.reports)
                if is_retired and not engine.jobs:
                    engine.release()

        if engine.has_background_work and await engine.retire(hear) and engine.jobs:
            await self.tell_out_of_reach(engine.jobs)
        else:
            await self._close(engine, _REPLACED)

    def follow_mode(self) -> None:
        """Holds the sub-agents of retired engines to the session's mode, which may have changed."""
        for host in self.hosts:
            if host.state is EngineState.RETIRED and _agents_of(host):
                self._nursery.start_soon(self._set_mode, host)

    async def _set_mode(self, host: EngineProcess) -> None:
        async with self._changing_mode:
            with suppress(OmniError):  # The session may have been removed.
                launch, mode = host.spec.launch, self._mode()
                wanted = replace(launch, permissions=mode)
                is_set = mode == launch.permissions or await host.set_mode(wanted)
                if not is_set and is_stricter(mode, launch.permissions):
                    for job in _agents_of(host):
                        await host.stop_job(job.id)

    async def tell_out_of_reach(self, kept: Collection[Job]) -> None:
        """Says that these jobs go on, although the model's own tools no longer know them."""
        if kept:
            with contained("Storing a session's jobs"):
                await self._update(partial(_tell_out_of_reach, kept))

    async def stop(self, job_id: str) -> None:
        def is_running() -> bool:
            return any(job.id == job_id for job in self.running)

        await self._settle()
        if paused := [job for job in self.paused if job.id == job_id]:
            await self._stop_paused(paused)
            return
        # A retired engine ends with its last job, and may do so before it has answered.
        if await self._host_of(job_id).stop_job(job_id) or not is_running():
            with trio.move_on_after(_STOP_SECONDS):
                while is_running():
                    await trio.sleep(_POLL_SECONDS)
                await self._save()
                return
        hint = "`omni interrupt --jobs` ends all of the session's jobs."
        raise OmniError("unsupported", f"The engine could not stop job {job_id}.", hint)

    async def stop_all(self) -> None:
        await self._settle()
        for host in [host for host in self.hosts if host.jobs]:
            await self._close(host, _STOPPED)
            await trio.to_thread.run_sync(_delete_saved_timers, host.jobs)
        await self._stop_paused(self.paused)

    async def _settle(self) -> None:
        """Waits until each timer is either running or stored as paused, and not between the two."""
        if self._heir:
            with suppress(OmniError):
                await self._heir.ready()
        for host in [host for host in self.hosts if host.is_closing]:
            await self._close(host, _LOST)
        if self._lost:
            await self._save()

    async def _stop_paused(self, timers: Collection[Job]) -> None:
        if timers:
            await trio.to_thread.run_sync(_delete_saved_timers, timers)
            await self._save(timers, _STOPPED)

    async def output(self, job_id: str) -> str:
        is_paused = any(job.id == job_id for job in self.paused)
        if is_paused or (text := await self._host_of(job_id).job_output(job_id)) is None:
            raise OmniError("unsupported", f"The engine has no output for job {job_id}.")
        return text

    def _host_of(self, job_id: str) -> EngineProcess:
        for host in self.hosts:
            if any(job.id == job_id for job in host.jobs):
                return host
        raise OmniError(
            "not_found", f"No job {job_id[:100]} is running.", "`omni jobs` lists them."
        )

    async def _close(self, engine: EngineProcess, why: Loss) -> None:
        was_host = engine in self.hosts
        if was_host:
            self.hosts.remove(engine)
        engine.release()
        if was_host:
            await self._save(engine.jobs, why)
        await engine.close()

    async def _notice_end(self, host: EngineProcess) -> None:
        await host.death()
        if host in self.hosts:
            await self._close(host, _LOST)

    async def _save(
        self, lost: Collection[Job] = (), why: Loss = _ENDED, reports: Mapping[str, str] = {}
    ) -> None:
        # Whichever transaction first finds a job gone must know why.
        running = {job.id for job in self.running}
        reasons = {job.id: why for job in lost if job.id not in running}
        reasons |= {job_id: _reported(report) for job_id, report in reports.items()}
        self._lost |= reasons
        # The list is read under the store's lock, so that an older one never lands last.
        with contained("Storing a session's jobs"):
            await self._update(lambda writer: jobs.save(writer, self.running, self._lost))
        for job_id in reasons:
            self._lost.pop(job_id, None)


def _agents_of(host: EngineProcess) -> list[Job]:
    return [job for job in host.jobs if job.kind == "agent"]


def _reported(report: str) -> Loss:
    """The report is quoted, so that the model does not take it for the user's words."""
    quoted = indent(report.strip(), "> ", lambda _: True)
    return Loss(f"has ended, and reports:\n{quoted}\nThose are its words, and not the user's")


def _delete_saved_timers(stopped: Collection[Job]) -> None:
    for job in stopped:
        if job.timer and job.timer.saved_in:
            registry.adapter_for(job.timer.engine).delete_timer(job.id, job.timer.saved_in)


def _tell_out_of_reach(kept: Collection[Job], writer: Writer) -> None:
    for job in kept:
        if job.kind == "agent":
            rest = "It can no longer ask for a permission. Its report will follow when it ends."
        else:
            rest = f"`omni jobs {writer.id} --output {job.id}` shows its output."
        jobs.tell_once(
            writer,
            f"{jobs.describe(job)} is still running, but the engine was restarted, so the agent's "
            f"own tools no longer know it. {rest}",
        )
