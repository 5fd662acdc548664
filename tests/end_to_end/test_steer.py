"""`omni send --steer` and `omni send --shell`, with a real engine."""

from omni_protocol.requests.queue import GetQueue
from tests.support.omni import eventually


def test_a_steer_and_a_shell_command_reach_the_model_as_the_context_shows_them(omni):
    wait = "touch started; until [ -e go ]; do sleep 0.02; done"
    omni("send", "-e", "claude", "--permissions", "all", "--no-wait", f"RUN {wait}")
    eventually((omni.project / "started").exists)
    steer, daemon = omni.start("send", "--steer", "turn left"), omni.connect()
    session = omni.transcript().session.id
    eventually(lambda: daemon.call(GetQueue(session=session)))
    (omni.project / "go").touch()
    assert steer.communicate()[0] == "echo: turn left\n"

    assert omni("send", "--shell", "echo hi; false") == "hi\n[exit status 1]"
    omni("send", "why?")
    roles = [message.role for message in omni.transcript().messages]
    assert roles[2:] == ["tool", "user", "assistant", "user", "user", "assistant"]
    omni.assert_request_is_context()
