"""The calls that only Linux has, each with a fallback for other POSIX systems."""

import os
import sys

_PR_SET_CHILD_SUBREAPER = 36
_SOL_SOCKET, _SO_PEERCRED = 1, 17
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_M_ARENA_MAX = -8
_IS_LINUX = sys.platform == "linux"


def _stat_fields(pid: int) -> list[bytes] | None:
    """Returns the fields of /proc/PID/stat after the command name, which may hold any bytes."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split() or None
    except OSError:
        return None


def start_time(pid: int) -> int:
    """Returns a number that tells a process from an earlier one with its id, or 0 if unknown."""
    fields = _stat_fields(pid)
    return int(fields[19]) if fields else 0


def is_suspended(pid: int) -> bool:
    fields = _stat_fields(pid)
    return fields is not None and fields[0] == b"T"


def parent_of(pid: int) -> int | None:
    fields = _stat_fields(pid)
    return int(fields[1]) if fields else None


def own_children() -> list[int]:
    """Lists this process's children, including adopted ones. Without /proc, the list is empty."""
    if not _IS_LINUX:
        return []
    me = os.getpid()
    return [
        pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if parent_of(pid) == me
    ]


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends."""
    _call_c("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def share_one_heap() -> None:
    """Otherwise glibc gives each thread its own heap, whose end `trim_heap` cannot give back."""
    _call_c("mallopt", _M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Gives the C library's free memory back to the system."""
    _call_c("malloc_trim", 0)


def unshare_network() -> None:
    """Cuts this process off from all but loopback. Raises OSError if the system forbids that."""
    import fcntl
    import socket
    import struct

    user, group = os.getuid(), os.getgid()
    if _call_c("unshare", _CLONE_NEWNET) != 0:
        if _call_c("unshare", _CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise PermissionError("This system grants no network namespace.")
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, content in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(content)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _call_c(name: str, *arguments: int) -> int | None:
    """Returns None if the C library has no such function."""
    if _IS_LINUX:
        import ctypes

        if function := getattr(ctypes.CDLL(None), name, None):
            return int(function(*arguments))
    return None


def peer_of(descriptor: int) -> tuple[int, int] | None:
    """Returns the pid and uid at the other end of a Unix socket.

    Other systems give None, and rely on the socket's file mode.
    """
    if not _IS_LINUX:
        return None
    import socket
    import struct

    with socket.socket(fileno=os.dup(descriptor)) as connection:
        pid, uid, _ = struct.unpack("iII", connection.getsockopt(_SOL_SOCKET, _SO_PEERCRED, 12))
    return pid, uid
