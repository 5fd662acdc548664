"""Snapshots of git working trees, and what is done with them. It knows nothing of sessions.

`workspaces.Workspaces` is the way in. Most other modules block, and run on its worker threads.
Every check that keeps a user's file from being lost is in `last_copy`.
"""
