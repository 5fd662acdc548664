"""A background command whose process a test can find."""

from tests.support.omni import eventually, for_each_below

_SLEEP = ["sleep", "777"]
LASTING = "sleep 0.5; echo serving-$((6*7)); sleep 777"
"""It waits before it prints, because Codex does not stream a command's very first output."""


def lasting_processes(omni):
    below = for_each_below(omni.pid, lambda each: (each.pid, each.cmdline()))
    return [pid for pid, words in below if words == _SLEEP]


def lasting_process(omni):
    (pid,) = eventually(lambda: lasting_processes(omni), "the job to start")
    return pid
