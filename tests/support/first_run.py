"""What lets an engine's own interface start with no question."""

import json

from omni_daemon.mock_model.home import KEY

ON_A_TERMINAL = {"TERM": "xterm", "GEMINI_CLI_NO_RELAUNCH": "true"}


def skip_first_run_questions(sealed):
    answers = {
        "hasCompletedOnboarding": True,
        "bypassPermissionsModeAccepted": True,
        "customApiKeyResponses": {"approved": [KEY]},
        "projects": {str(sealed.project): {"hasTrustDialogAccepted": True}},
    }
    (sealed.home / ".claude.json").write_text(json.dumps(answers))
    with open(sealed.home / ".codex/config.toml", "a") as file:
        file.write(f'[projects."{sealed.project}"]\ntrust_level = "trusted"\n')
