"""Asking an engine for its commands and models, without a turn."""

from typing import NamedTuple

import trio

from omni_daemon.engines import events as heard
from omni_daemon.runtime.pool.freshness import Stamp, stamp_of
from omni_daemon.runtime.pool.pool import Pool
from omni_daemon.runtime.spec import EngineSpec
from omni_protocol.views import Menu

# A new command's file is not among an engine's settings files, so only time shows it.
_FRESH_SECONDS = 60


class _Known(NamedTuple):
    spec: EngineSpec
    stamp: Stamp | None
    expires: float
    menu: Menu


class Menus:
    """The menus of engines that were started only to be asked."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: list[_Known] = []
        self._asking = trio.StrictFIFOLock()

    async def get(self, spec: EngineSpec) -> Menu | None:
        """Returns None, and starts nothing, in an untrusted folder or with every engine busy."""
        if spec.untrusted():
            return None
        async with self._asking:
            stamp = stamp_of(spec)
            self._known = [each for each in self._known if each.expires > trio.current_time()]
            for known in self._known:
                is_alike = known.spec.with_live_settings_of(spec).can_stand_in_for(spec)
                if is_alike and known.stamp == stamp:
                    return known.menu
            if self._pool.is_all_busy:
                return None
            engine = await self._pool.start(spec, _ignore)
            try:
                menu = await engine.menu()
            finally:
                engine.release()
            if menu:
                self._known.append(_Known(spec, stamp, trio.current_time() + _FRESH_SECONDS, menu))
            return menu


async def _ignore(event: heard.Event) -> None:
    pass
