"""The `notify` command in config.toml."""

import json
import sys

from tests.support.omni import eventually


def test_notify_gets_its_text_as_data(omni):
    heard = omni.project / "heard.json"
    code = (
        f"import json, os, sys; os.chdir('{omni.project}')\n"
        "with open('part', 'w') as file: json.dump([sys.argv[1:], json.load(sys.stdin)], file)\n"
        "os.rename('part', 'heard.json')"
    )
    omni.configure(top=f"notify = {json.dumps([sys.executable, '-c', code])}")
    session = omni.json("send", "$(touch pwned); `touch pwned`")["session"]
    eventually(heard.exists)
    arguments, details = json.loads(heard.read_text())
    assert arguments == ["omni: $(touch pwned); `touch pwned`: finished"]
    assert details["session"]["id"] == session
