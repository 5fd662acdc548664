"""Sizes past which input is refused. Each is far above real use."""

MIB = 1024 * 1024

TEXT_BYTES = 16 * MIB
ATTACHMENT_BYTES = 32 * MIB
# One line on the socket or from an engine must hold a message with its attachments in base64.
FRAME_BYTES = 128 * MIB
# This is how deeply a tool's input may be nested. Codex's own parser stops at 128.
NESTING = 100
# An engine that exceeds one of these in a single turn is stopped as a runaway.
TURN_ENTRIES = 100_000
OPEN_QUESTIONS = 100
# An engine has hung if it is silent for this long, with no tool running and no question open.
SILENT_SECONDS = 3600
# This limits an HTTP body, and the text of a request that waits for approval.
PROPOSAL_BYTES = MIB
PENDING_APPROVALS = 100
# This limits a chat file or a session file.
FILE_BYTES = 1024 * MIB
# A larger file that git does not track is left out of snapshots.
UNTRACKED_FILE_BYTES = 16 * MIB
# A checkout that holds more gets no snapshot.
SNAPSHOT_FILES = 500_000
SNAPSHOT_BYTES = 2048 * MIB
# The daemon's log starts afresh past this, and keeps one old file.
LOG_BYTES = MIB
