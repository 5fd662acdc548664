"""A network in which an engine can reach the scripted model and nothing else."""

import os
import socket

from omni_protocol import linux


def has_only_loopback() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def leave_network() -> None:
    """Moves this process to a network with only loopback, where the system allows it.

    Call it before any thread starts. Children inherit the network.
    """
    if has_only_loopback():
        return
    # A system may grant the namespace and then refuse to set it up, and there is no way back.
    if (child := os.fork()) == 0:
        try:
            linux.unshare_network()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] == 0:
        linux.unshare_network()
