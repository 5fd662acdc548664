"""Stands in for an MCP server, and connects Gemini to the one that is kept running.

    python -I -S mcp_relay.py SOCKET DIRECTORY COMMAND...

The first relay starts mcp_holder.py, in the environment that Gemini made for the server. Each
hands the holder its standard input and output. Every reload waits for this, so it imports little.
Given only SOCKET it hands over nothing, which tells the holder to end the server.
"""

import os
import socket
import sys


def start_holder(name: str, arguments: list[str]) -> None:
    if os.path.exists(name):
        os.unlink(name)  # The server has died.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        listener.listen()
        holder = os.path.join(os.path.dirname(__file__), "mcp_holder.py")
        actions = [
            (os.POSIX_SPAWN_DUP2, listener.fileno(), 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        command = [sys.executable, "-I", "-S", holder, *arguments]
        os.posix_spawn(sys.executable, command, os.environ, file_actions=actions)


def main() -> None:
    # A socket's whole path may be too long for an address.
    folder, name = os.path.split(sys.argv[1])
    os.chdir(folder)
    with socket.socket(socket.AF_UNIX) as connection:
        is_held = connection.connect_ex(name) == 0
        if len(sys.argv) == 2:
            return
        if not is_held:
            start_holder(name, sys.argv[2:])
            connection.connect(name)
        socket.send_fds(connection, [b"."], [0, 1])
        connection.recv(1)


if __name__ == "__main__":
    main()
