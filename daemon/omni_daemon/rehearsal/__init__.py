"""A scripted model on loopback, so that real engines can run with no account and no tokens.

script.py lists what a prompt can make the model do.
"""

from omni_daemon.rehearsal.home import KEY, prepare_home
from omni_daemon.rehearsal.items import Item, flatten, recounts
from omni_daemon.rehearsal.request import Request, sign
from omni_daemon.rehearsal.script import SUMMARY, THOUGHT
from omni_daemon.rehearsal.server import ModelServer

__all__ = [
    "KEY",
    "SUMMARY",
    "THOUGHT",
    "Item",
    "ModelServer",
    "Request",
    "flatten",
    "prepare_home",
    "recounts",
    "sign",
]
