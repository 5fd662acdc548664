"""The checks of `omni doctor`. They run in a process of their own, so they need no daemon."""
