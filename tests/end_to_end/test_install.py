import subprocess
import sys

import pytest

from tests.support.engines import ROOT, WHEELS


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_it_installs_outside_the_checkout_and_runs_the_main_job(omni, model, tmp_path, source):
    env = {"PATH": omni.env["PATH"], "HOME": omni.env["HOME"], "PIP_CONFIG_FILE": "/dev/null"}
    python, program = tmp_path / "bin/python", tmp_path / "bin/omni"
    offline = ["--quiet", "--no-index", "--find-links", WHEELS]
    run(sys.executable, "-m", "venv", tmp_path, env=env)
    # A copy of the files as they are now, which need not be committed.
    copy = tmp_path / "checkout"
    run("git", "init", "-q", copy, env=env)
    git = [
        "git",
        f"--git-dir={copy}/.git",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@localhost",
    ]
    run(*git, "add", "-A", env=env, cwd=ROOT)
    run(*git, "commit", "-qm", "copy", env=env)
    package = f"git+file://{copy}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", *offline, "--no-deps", "-w", tmp_path, package, env=env)
        (package,) = tmp_path.glob("omni_conversations-*.whl")
    run(python, "-m", "pip", "install", *offline, "--no-compile", package, env=env)

    def installed(*words):
        return run(program, *words, env=omni.env, cwd=omni.project)

    # The user's project must not be able to stand in for omni's own modules.
    (omni.project / "trio.py").write_text("raise SystemExit('imported from the project')")
    (omni.project / "plan").write_text("pick 2-3")
    assert installed("send", "-e", "claude", "one") == "echo: one\n"
    installed("rerun", ".", "1", "two")
    installed("edit-history", "--plan", "plan")
    installed("send", "three")
    assert model.last.texts == ["two", "echo: two", "three"]
