"""Everything that the daemon can be asked to do, with one folder for each feature.

The requests in omni_protocol/requests/VERB.py are answered by the operations in */VERB.py here.
"""
