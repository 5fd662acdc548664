"""A home folder and an environment in which every engine talks to the scripted model alone."""

from pathlib import Path
from string import Template

from omni_daemon.system.manifests import manifests

KEY = "dummy-key"


def prepare_home(home: Path, url: str, path: str, kind: str | None = None) -> dict[str, str]:
    """Writes the engines' settings into a new folder, and returns their whole environment.

    `url` is the server's, and `path` becomes PATH. Nothing is taken from this process. With a
    `kind`, only that engine is set up: one that sees another vendor's key may call that vendor.
    """

    def filled(text: str) -> str:
        return Template(text).substitute(url=url, key=KEY)

    (home / "tmp").mkdir(parents=True)
    env = {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": path,
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
    }
    for manifest in [manifests()[kind]] if kind else manifests().values():
        env |= {name: filled(value) for name, value in manifest.mock.env.items()}
        for name, text in manifest.mock.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(filled(text))
    return env
