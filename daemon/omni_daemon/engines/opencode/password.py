"""The password of opencode's server, without which any user of the machine could run commands."""

import secrets


def password_variables() -> dict[str, str]:
    return {
        "OPENCODE_SERVER_USERNAME": "opencode",
        "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(32),
    }
