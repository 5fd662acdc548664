"""Forks and races.

fork.py finds where a fork begins and creates it. fork_files.py decides which files it works on.
attempts.py starts one or several sessions with both, which is what rerun.py and race.py ask for.
replay.py starts the turns of a replay.
"""
