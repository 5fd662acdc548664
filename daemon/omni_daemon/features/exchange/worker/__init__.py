"""Conversations on their way in and out: import, export and open.

Parsing and encoding hold the GIL, so they happen in a worker process, and no stream waits for them.
"""
