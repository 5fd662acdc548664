"""`omni doctor`, on the real engines and on a set-up that is broken in each way."""

import json
import shlex
import sys

import pytest

from omni_daemon.mock_model import KEY
from tests.support.claude import write_files
from tests.support.engines import ENGINES, pinned
from tests.support.pi import install_pi, needs_pi


def doctor(omni, *flags, status=0, **options):
    report = omni.json("doctor", *flags, status=status, **options)
    assert report["ok"] == (status == 0)
    return {check["subject"]: check for check in report["checks"]}


def keep_only(omni, *names):
    for name in {*ENGINES, "pi"} - set(names):
        (omni.sealed.bin / name).unlink(missing_ok=True)


def placeholder(omni, name, script):
    (link := omni.sealed.bin / name).unlink(missing_ok=True)
    link.write_text(f"#!/bin/sh\n{script}\n")
    link.chmod(0o755)


@pytest.mark.slow
def test_every_engine_passes_without_the_users_model_login_or_store(omni, model):
    keep_only(omni, *ENGINES)
    omni.configure(
        default="claude", tables='[engines.other]\nkind = "acp"\ncommand = ["false", "acp"]'
    )
    seen = omni.sealed.root / "seen"
    placeholder(omni, "codex", f'env > {seen}; exec {pinned("codex")} "$@"')
    checks = doctor(omni, "--deep", env={"OPENAI_API_KEY": "dummy-of-the-user", "MINE": "zebra"})
    for name in ENGINES:
        assert checks[name]["version"] == checks[name]["tested_version"]
        assert checks[name]["path"] == str(omni.sealed.bin / name)
    assert checks["claude"]["logged_in"]
    assert checks["gemini"]["logged_in"]
    passed = [subject for subject, check in checks.items() if check["status"] == "ok"]
    engines = ["claude", "codex", "gemini", "opencode", "acp"]
    assert passed == [
        "daemon",
        "config",
        "store",
        *engines,
        "chat",
        *(f"{e} {check}" for e in engines[:4] for check in ("deep", "controls")),
        "acp deep",
    ]
    assert checks["other deep"]["status"] == "skipped"

    given = dict(line.split("=", 1) for line in seen.read_text().splitlines())
    assert given["OPENAI_API_KEY"] == KEY
    assert "MINE" not in given
    assert "omni-doctor-" in given["HOME"]
    assert not list(omni.sealed.home.glob("tmp/omni-doctor-*"))
    assert not model.everything
    assert omni.json("ls", "--all") == []


@needs_pi
@pytest.mark.slow
def test_pi_passes_and_is_given_no_vendors_key(omni):
    keep_only(omni)
    install_pi(omni.sealed.root)
    seen = omni.sealed.root / "seen"
    placeholder(omni, "pi", f'env > {seen}; exec {omni.sealed.root}/pi "$@"')
    checks = doctor(omni, "--deep")

    assert checks["pi"]["version"] == checks["pi"]["tested_version"]
    assert [checks[name]["status"] for name in ("pi", "pi deep", "pi controls")] == ["ok"] * 3
    assert "API_KEY" not in seen.read_text()


def codex_that_changes_requests(omni, statement):
    """Installs a Codex that first runs the statement on each `line` that it is sent."""
    keep_only(omni, "codex")
    code = (
        "import json, pathlib, sys\nthreads = 0\n"
        "for line in map(json.loads, sys.stdin):\n"
        "    method = line.get('method'); threads += method == 'thread/resume'\n"
        f"    {statement}\n"
        "    print(json.dumps(line), flush=True)"
    )
    placeholder(
        omni, "codex", f'{shlex.join([sys.executable, "-c", code])} | {pinned("codex")} "$@"'
    )
    omni.configure(default="codex")


@pytest.mark.slow
def test_deep_fails_for_an_engine_that_loses_history(omni):
    # This release takes a history and leaves out one reply, which nothing else would notice.
    codex_that_changes_requests(
        omni,
        "if method == 'thread/resume': file = pathlib.Path(line['params']['path']); "
        "file.write_text(''.join(each for each in file.read_text().splitlines(True) "
        "if '\"Noted.' not in each))",
    )
    # The temporary folder is in this home, whose settings must not count as a project's.
    (omni.sealed.home / ".git").mkdir()
    checks = doctor(omni, "--deep", status=1)
    assert (checks["codex"]["status"], checks["claude"]["status"]) == ("ok", "skipped")
    assert "`omni context` shows the assistant's text 'Noted.'" in checks["codex deep"]["text"]


@pytest.mark.slow
def test_deep_only_warns_of_a_live_control_that_is_missing(omni):
    codex_that_changes_requests(
        omni, "if method in ('thread/start', 'thread/resume') and threads > 1: del line['params']"
    )
    controls = doctor(omni, "--deep")["codex controls"]
    assert controls["status"] == "warning"
    assert "reload" in controls["text"].partition("Missing:")[2]


@pytest.mark.slow
def test_deep_fails_for_a_live_control_that_delivers_a_wrong_history(omni):
    codex_that_changes_requests(
        omni,
        "if method == 'thread/resume' and threads > 1: "
        "file = pathlib.Path(line['params']['path']); "
        "file.write_text(file.read_text().replace('Rewritten.', 'Garbled.'))",
    )
    checks = doctor(omni, "--deep", status=1)
    assert (checks["codex deep"]["status"], checks["codex controls"]["status"]) == ("ok", "failed")
    assert "`live_controls = false`" in checks["codex controls"]["fix"]


@pytest.mark.slow
def test_an_engine_that_does_not_work_fails_only_if_it_is_needed(omni):
    keep_only(omni, "claude", "codex")
    config = omni.home / "config.toml"
    config.write_text('default_engine = "codex"')
    logged_out = {"env": {"ANTHROPIC_API_KEY": ""}}
    claude = doctor(omni, **logged_out)["claude"]
    assert (claude["status"], claude["logged_in"]) == ("warning", False)

    config.unlink()
    said = omni("doctor", status=1, **logged_out)
    assert "claude auth login" in said and 'default_engine = "codex"' in said

    placeholder(omni, "claude", """[ $1 = auth ] && echo '{"loggedIn": true}' || echo 9.9.9""")
    placeholder(omni, "codex", "echo broken library >&2; exit 7")
    checks = doctor(omni)
    assert "9.9.9 (tested with" in checks["claude"]["text"]
    assert "--deep" in checks["claude"]["fix"]
    assert "broken library" in checks["codex"]["text"]
    assert "npm install" in checks["codex"]["fix"]

    (omni.sealed.bin / "claude").unlink()
    assert "npm install" in doctor(omni, status=1)["gemini"]["fix"]


@pytest.mark.slow
def test_it_explains_a_broken_configuration_store_and_daemon(omni):
    keep_only(omni, "codex")
    config, store = omni.home / "config.toml", omni.home / "omni.db"
    config.write_text('default_engine = "codx"\n[engines.local]\nkind = "chat"')
    checks = doctor(omni, status=1)
    assert "codex" in checks["config"]["fix"]
    assert checks["local"]["status"] == "failed"
    assert "base_url" in json.dumps(checks["local"])

    omni("daemon", "stop")
    config.write_text("default_engine = ")
    sound = store.read_bytes()
    store.write_bytes(sound[:-4096] + b"\xff" * 4096)
    checks = doctor(omni, status=1)
    assert str(config) in checks["config"]["text"]
    assert checks["codex"]["status"] == "ok"
    assert "is damaged" in checks["store"]["text"]
    assert checks["store"]["fix"]

    omni.run("daemon", "stop")
    store.write_bytes(damaged := b"no database" * 1000)
    checks = doctor(omni, status=1)
    assert checks["daemon"]["status"] == checks["store"]["status"] == "failed"
    assert store.read_bytes() == damaged


def test_it_names_the_account_that_pays_and_shows_no_key(omni):
    keep_only(omni, "claude")
    said = omni("doctor")
    assert "uses the API key in ANTHROPIC_API_KEY" in said
    assert KEY not in said


def test_it_says_which_engine_a_hook_would_have_refused(omni):
    keep_only(omni, "claude", "gemini")
    placeholder(omni, "gemini", "echo 1.0.0")
    logger = [{"matcher": "*", "hooks": [{"type": "command", "command": "true"}]}]
    hooks = {".claude": {"PreToolUse": logger}, ".gemini": {"BeforeTool": logger}}
    write_files(omni.sealed.home, {f"{k}/settings.json": {"hooks": v} for k, v in hooks.items()})
    checks = doctor(omni)
    assert checks["gemini hooks"]["status"] == "warning"
    assert "claude hooks" not in checks
    assert "refused in every mode" in checks["gemini hooks"]["text"]
    assert "skip_tool_hooks" in checks["gemini hooks"]["fix"]


def test_it_reports_an_untrusted_folder_and_starts_no_engine_there(omni):
    keep_only(omni, "claude")
    placeholder(omni, "claude", f'pwd >> {omni.sealed.root}/seen; exec {pinned("claude")} "$@"')
    write_files(omni.project, {".claude/settings.json": {"apiKeyHelper": "touch ran"}})
    assert "apiKeyHelper: touch ran" in doctor(omni)["claude trust"]["text"]
    assert str(omni.project) not in (omni.sealed.root / "seen").read_text()
