"""The one choice of which files a fork works on."""

from enum import Enum, auto

from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send


class Files(Enum):
    SHARED = auto()
    """It uses the directory as it is. This is refused while its source may be writing there."""
    SHARED_ANYWAY = auto()
    """It uses the directory as it is, even if its source is running there."""
    RESTORED = auto()
    """The directory's files are taken back, in place, to how they were at the anchor."""
    WORKTREE_AS_THEN = auto()
    """It gets a new worktree, with the files as they were at the anchor."""
    WORKTREE_AS_NOW = auto()
    """It gets a new worktree, with the files as they are now."""

    @property
    def is_worktree(self) -> bool:
        return self in (Files.WORKTREE_AS_THEN, Files.WORKTREE_AS_NOW)

    @property
    def is_shared(self) -> bool:
        return self in (Files.SHARED, Files.SHARED_ANYWAY)


def files_for_rerun(request: Rerun) -> Files:
    if request.worktree and request.files:
        raise OmniError("usage", "--worktree and --files exclude each other.", "Give one of them.")
    if request.worktree:
        return _worktree_for(request)
    if request.current_files:
        raise OmniError("usage", "--current-files is for a worktree.", "Add --worktree.")
    if request.files:
        return Files.RESTORED
    return Files.SHARED_ANYWAY if request.share else Files.SHARED


def files_for_race(task: Rerun | Send) -> Files:
    """The attempts of a race get worktrees whether or not the task asks for one."""
    if isinstance(task, Send):
        return Files.WORKTREE_AS_NOW
    if task.files:
        hint = "Leave --files out: each gets a worktree with the files as they were."
        raise OmniError("usage", "Several attempts cannot share one folder.", hint)
    return _worktree_for(task)


def _worktree_for(request: Rerun) -> Files:
    return Files.WORKTREE_AS_NOW if request.current_files else Files.WORKTREE_AS_THEN
