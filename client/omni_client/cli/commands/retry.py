from omni_client.cli import commands
from omni_client.cli.follow import conclude, follow
from omni_client.cli.options import Json, NoWait, SettingsOptions, Timeout, Trust, Which
from omni_client.sdk.connection import connect
from omni_protocol.requests.retry import Retry

GROUP = commands.TALK


def run(
    which: Which,
    *,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    settings: SettingsOptions,
    trust: Trust = False,
    as_json: Json = False,
) -> int:
    """Go on with a stopped or failed turn, then with its replay and the held queue.

    The prompt is not repeated.

    Examples:
      omni retry -e codex      carry on elsewhere after a usage limit
    """
    request = Retry(
        session=which.reference, settings=settings.one(), follow=not no_wait, timeout=timeout
    )
    return conclude(
        follow(connect(trust=trust), request, wait=not no_wait, as_json=as_json, timeout=timeout),
        as_json,
    )
