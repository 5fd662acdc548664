"""What a folder supplies to Gemini CLI, and Gemini's own record of the folders that are trusted."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment, Launch, Supplied
from omni_daemon.engines.common.folder_settings import (
    UNREADABLE,
    in_folder,
    in_settings,
    load,
    setting,
)
from omni_daemon.engines.common.settings_files import inside, read_regular
from omni_daemon.engines.gemini import paths, settings

_RECORD = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
_SWITCH = "GEMINI_CLI_TRUST_WORKSPACE"

_HARMLESS = (
    "$schema",
    "ui.theme",
    "ui.customThemes",
    "ui.hideBanner",
    "ui.hideTips",
    "ui.showLineNumbers",
    "theme",
    "general.vimMode",
    "general.previewFeatures",
    "model.name",
    "context.fileName",
    "contextFileName",
)
_PAYING = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
# "!{", or any way in which TOML could spell it with an escape.
_SHELL_CALL = re.compile(rb"![{\\]|\\[uUx]0{0,6}21")
_LINE_BREAK = re.compile("[\r\u2028\u2029\ufeff]")
_ASSIGNMENT = re.compile(r"^[^\S\n]*(?:export\s+)?([\w.-]+)(?:\s*=|:\s)(.*)", re.MULTILINE)
# The variables that steer Gemini itself, or make the programs that it starts load other code.
_ACTED_ON = re.compile(
    r"(GEMINI|CODE_ASSIST|CLOUDSDK|GCE_METADATA|SANDBOX|SEATBELT|OTLP|LD|DYLD|BASH_FUNC)_\w+"
    r"|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS|(CLOUD|GENAI|GEMINI|VERTEX)_\w+)"
    r"|GIT_(CONFIG\w*|SSH\w*|EXEC_PATH|EXTERNAL_DIFF|PAGER|EDITOR|ASKPASS|PROXY_COMMAND|DIR)"
    r"|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED)|(?i:(HTTPS?|ALL)_PROXY)"
    r"|(?i:npm_config_\w+)|SSL_CERT_(FILE|DIR)|RIPGREP_CONFIG_PATH|CLOUD_SHELL|BUILD_SANDBOX"
    r"|SANDBOX|PATH|SHELL|BASH_ENV|ZDOTDIR|PROMPT_COMMAND|EDITOR|VISUAL|PAGER|XDG_CONFIG_HOME"
)


def supplied(env: Environment, cwd: str) -> Iterator[Supplied]:
    start = Path(os.path.realpath(cwd))
    # Gemini looks for its own file only in a trusted folder, so either may be the one it reads.
    found = (
        _nearest_dotenv(env, start, ".gemini/.env", ".env"),
        _nearest_dotenv(env, start, ".env"),
    )
    for dotenv in dict.fromkeys(filter(None, found)):
        yield from _in_dotenv(dotenv, env)
    gemini = start / ".gemini"
    if _is_home(env, start) or not os.path.isdir(gemini):
        return
    yield from in_settings(gemini / "settings.json", _HARMLESS)
    yield from in_folder(gemini / "policies", "a policy that may allow tools")
    yield from in_folder(gemini / "extensions", "part of an extension")
    yield from in_folder(gemini / "agents", "a sub-agent, which may have servers of its own")
    yield from in_folder(gemini / "commands", "a command that runs a shell", _runs_a_shell)
    for path in sorted(inside(gemini, "sandbox*")):
        yield Supplied(path, "the set-up of Gemini's sandbox")


def _runs_a_shell(path: Path) -> bool:
    if path.suffix != ".toml":
        return False
    text = read_regular(path)
    return text is None or bool(_SHELL_CALL.search(text))


def _is_home(env: Environment, folder: Path) -> bool:
    homes = (paths.home(env).parent, env.get("HOME") or Path.home())
    return str(folder) in map(os.path.realpath, homes)


def _nearest_dotenv(env: Environment, start: Path, *names: str) -> Path | None:
    """Gemini reads only the first that it finds. One in the home folder is the user's own."""
    for folder in (start, *start.parents):
        for name in names:
            if os.path.exists(folder / name):
                return None if _is_home(env, folder) else folder / name
    return None


def _assignments(path: Path) -> list[tuple[str, str]] | None:
    """Returns None if the file cannot be read. A folder named .env is a Python environment."""
    data = b"" if os.path.isdir(path) else read_regular(path)
    if data is None:
        return None
    return _ASSIGNMENT.findall(_LINE_BREAK.sub("\n", data.decode(errors="replace")))


def _in_dotenv(path: Path, env: Environment) -> Iterator[Supplied]:
    if (assignments := _assignments(path)) is None:
        yield Supplied(str(path), UNREADABLE)
    for name, value in assignments or ():
        # Gemini never replaces a variable that is already set.
        if _ACTED_ON.fullmatch(name) and name not in env:
            yield Supplied(str(path), setting(name, value.strip()))


def _rules(env: Environment) -> dict[str, object]:
    return load(Path(env.get(_RECORD) or paths.home(env) / "trustedFolders.json")) or {}


def trusts(env: Environment, cwd: str) -> bool:
    """Follows Gemini's order: its variables, its setting, and then the longest rule that fits."""
    if env.get("GEMINI_RESTRICTED_MODE") == "true" or env.get(_SWITCH) == "false":
        return False
    asks = settings.value(settings.own_layers(env), "security", "folderTrust", "enabled")
    if env.get(_SWITCH) == "true" or asks is False:
        return True
    folder, rules = Path(os.path.realpath(cwd)), _rules(env)
    for path in sorted(rules, key=len, reverse=True):
        covered = os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path
        if os.path.isabs(covered) and folder.is_relative_to(os.path.realpath(covered)):
            return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def variables(launch: Launch, private: Path) -> dict[str, str]:
    """Makes Gemini agree with omni about the folder, while the user's own record stays as it is.

    Trust goes into another record in `private`. Gemini's variable would be simpler, but
    the agent's commands inherit it, and it trusts every folder.
    """
    if not launch.trusted:
        switch = {_SWITCH: "false"} if trusts(launch.env, launch.cwd) else {}
        return switch | _against_dotenv(launch)
    if trusts(launch.env, launch.cwd):
        return {}
    private.mkdir(parents=True, exist_ok=True)
    record = private / "trustedFolders.json"
    record.write_text(json.dumps({os.path.realpath(launch.cwd): "TRUST_FOLDER"}))
    return {_RECORD: str(record), _SWITCH: ""}


def _against_dotenv(launch: Launch) -> dict[str, str]:
    """Even from an untrusted .env, Gemini takes the key and the project that pay, unless set."""
    path = _nearest_dotenv(launch.env, Path(os.path.realpath(launch.cwd)), ".env")
    assignments = _assignments(path) if path else []
    named = _PAYING if assignments is None else dict(assignments).keys() & _PAYING
    return {name: "" for name in named if name not in launch.env}
