"""The worker process, which parses and encodes conversations for import, export and open.

That work holds the GIL, so in the daemon it would stall every streaming reply.
"""
