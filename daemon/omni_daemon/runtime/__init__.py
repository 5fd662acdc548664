"""What is alive in the daemon: sessions in use, their turns, and the engines' processes.

Features talk to `Daemon` and `LiveSession`. The packages `turn` and `pool` are private to these.
"""
