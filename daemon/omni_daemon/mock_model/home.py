"""A home folder and an environment in which every engine talks to the scripted model alone."""

import json
from pathlib import Path

KEY = "dummy-key"

_CODEX = """\
model_provider = "rehearsal"
check_for_update_on_startup = false
analytics = {{ enabled = false }}
feedback = {{ enabled = false }}
otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}
features = {{ plugins = false, apps = false, daemon_auto_start = false }}

[model_providers.rehearsal]
name = "rehearsal"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""

_GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
}


def _opencode(url: str) -> dict[str, object]:
    model = {
        "limit": {"context": 1_000_000, "output": 8000},
        "modalities": {"input": ["text", "image", "pdf"], "output": ["text"]},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"scripted": model, "other": model},
    }
    return {
        "model": "rehearsal/scripted",
        "small_model": "rehearsal/scripted",
        "provider": {"rehearsal": provider},
        "enabled_providers": ["rehearsal"],
        "autoupdate": False,
        "share": "disabled",
    }


def prepare_home(home: Path, url: str, path: str) -> dict[str, str]:
    """Writes the engines' settings into a new folder, and returns their whole environment.

    `url` is the server's, and `path` becomes PATH. Nothing is taken from this process.
    """
    settings = {
        ".codex/config.toml": _CODEX.format(url=url),
        ".gemini/settings.json": json.dumps(_GEMINI),
        ".config/opencode/opencode.json": json.dumps(_opencode(url)),
    }
    for name, text in settings.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
    (home / "tmp").mkdir()
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": path,
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "OPENAI_API_KEY": KEY,
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_PURE": "1",
        # opencode installs a package as it starts. Asked here, that fails at once.
        "npm_config_registry": f"{url}/",
    }
