"""A scripted model on loopback, so that real engines can run with no account and no tokens.

script.py lists what a prompt can make the model do, and rules/ what it refuses.
"""

from omni_daemon.mock_model.chat_server import CHAT_SERVERS, ChatServer
from omni_daemon.mock_model.home import KEY, prepare_home
from omni_daemon.mock_model.items import Item, flatten, recounts
from omni_daemon.mock_model.request import Request, sign
from omni_daemon.mock_model.script import SUMMARY, THOUGHT
from omni_daemon.mock_model.server import ModelServer

__all__ = [
    "CHAT_SERVERS",
    "KEY",
    "SUMMARY",
    "THOUGHT",
    "ChatServer",
    "Item",
    "ModelServer",
    "Request",
    "flatten",
    "prepare_home",
    "recounts",
    "sign",
]
