"""One rule: omni never destroys the last copy of a user's file.

Each module applies it at one moment when a file could be lost.

- `before_undo`: going back would remove a file that a turn only moved in from an ignored place.
- `before_apply`: an attempt's changes would discard the user's uncommitted work.
- `before_removal`: a worktree holds work that is nowhere else. `inherited_work` finds the
  part of it that came from the user's checkout.
- `before_expiry`: a snapshot is all that holds a file which omni itself replaced.
- `after_turn`: a turn removed or changed a file that no snapshot holds, and the user is told.

A file at risk either stays where it is, or is copied to a `kept_folder`.
"""
