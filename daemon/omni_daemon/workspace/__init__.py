"""Snapshots of git working trees, and what is done with them. It knows nothing of sessions.

`workspaces.Workspaces` is the way in. The other modules block, and run on its worker threads.
"""
