import subprocess
import sys

PROGRAM = """
import os, trio
from omni_daemon.system.file_permissions import USER_UMASK, make_own_files_private
from omni_daemon.system.processes import run_child

async def main():
    child = await run_child(["/bin/sh", "-c", "umask"], "/", {})
    in_thread = await trio.to_thread.run_sync(USER_UMASK.get)
    print(f"{os.umask(0):04o} {child.stdout.strip()} {in_thread:04o}")

make_own_files_private()
trio.run(main)
"""


def test_the_daemons_files_are_private_while_its_children_keep_the_users_umask():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], umask=0o002, text=True)
    assert printed.split() == ["0077", "0002", "0002"]
