"""The store's format. A released step is never edited: a change is a new step at the end."""

from omni_daemon.store.charges import from_totals
from omni_daemon.store.estimates import estimate_again
from omni_daemon.store.move_mentions import move_mentions
from omni_daemon.store.retitle import retitle

APPLICATION_ID = 0x6F6D6E69  # "omni"

_FIRST = """
-- Immutable bodies, with what an outline needs kept in front of them.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id TEXT,
    kind TEXT NOT NULL,
    synthetic INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    calls TEXT NOT NULL,
    preview TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX entries_by_message_id ON entries (message_id) WHERE message_id IS NOT NULL;

-- Places in chains. Only sessions of one family, a root and its forks, share nodes.
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    parent INTEGER,
    skip INTEGER,
    depth INTEGER NOT NULL,
    count INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    intact INTEGER NOT NULL,
    family INTEGER NOT NULL
);
CREATE INDEX nodes_by_entry ON nodes (entry);
CREATE INDEX nodes_by_family ON nodes (family);

-- `record` is the truth; the columns before it are copies to search and sort by.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT UNIQUE,
    family INTEGER NOT NULL,
    head INTEGER,
    cwd TEXT NOT NULL,
    rank INTEGER NOT NULL,
    updated REAL NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX sessions_by_rank ON sessions (rank, updated DESC);
CREATE INDEX sessions_by_cwd ON sessions (cwd, updated DESC);
CREATE INDEX sessions_by_family ON sessions (family);

CREATE TABLE revisions (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    summary TEXT NOT NULL,
    actor TEXT NOT NULL,
    time REAL NOT NULL,
    head INTEGER,
    base INTEGER,
    prompt TEXT,
    PRIMARY KEY (session, number)
) WITHOUT ROWID;

CREATE TABLE queue (
    position INTEGER PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    actor TEXT NOT NULL,
    held INTEGER NOT NULL,
    message BLOB NOT NULL
);
CREATE INDEX queue_by_session ON queue (session);

-- Conversations that came from a file. A row outlives its session, which then stays away.
CREATE TABLE origins (
    key TEXT PRIMARY KEY,
    session TEXT REFERENCES sessions ON DELETE SET NULL,
    context INTEGER,
    marks BLOB NOT NULL
);
CREATE INDEX origins_by_session ON origins (session);

-- Files that need no reading while their stamp stays the same.
CREATE TABLE imported_files (
    path BLOB PRIMARY KEY,
    stamp TEXT NOT NULL,
    origin TEXT
) WITHOUT ROWID;

-- Runs of entries that an import has stored and not yet chained.
CREATE TABLE staged_entries (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);

-- Fingerprints of redacted secrets, by which an import knows them.
CREATE TABLE redactions (
    length INTEGER NOT NULL,
    shape BLOB NOT NULL,
    salt BLOB NOT NULL,
    quick BLOB NOT NULL,
    digest BLOB NOT NULL
);

-- Sessions that are open in their engine's own interface.
CREATE TABLE loans (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    record BLOB NOT NULL
);

-- The reply that is streaming, saved twice a second.
CREATE TABLE checkpoints (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    message BLOB NOT NULL
);

CREATE TABLE drafts (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    text TEXT NOT NULL
);

CREATE TABLE current_sessions (
    terminal TEXT NOT NULL,
    cwd TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (terminal, cwd)
) WITHOUT ROWID;

-- What each turn, undo, redo and apply did to a checkout. Forks need them, so they outlive
-- their session.
CREATE TABLE file_effects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    family INTEGER NOT NULL,
    session TEXT NOT NULL,
    revision INTEGER,
    body BLOB NOT NULL
);
CREATE INDEX file_effects_by_family ON file_effects (family, session, revision);

CREATE TABLE file_moments (
    message_id TEXT PRIMARY KEY,
    effect INTEGER NOT NULL REFERENCES file_effects ON DELETE CASCADE,
    moment TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX file_moments_by_effect ON file_moments (effect);

-- What a request with this key did, so that a repeat does nothing.
CREATE TABLE receipts (
    key TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message_id TEXT NOT NULL
) WITHOUT ROWID;

-- Requests that wait for a person. Of a decided one, only the verdict is kept.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    session TEXT,
    status TEXT NOT NULL,
    started TEXT,
    reason TEXT,
    item BLOB,
    parked BLOB
);
CREATE INDEX pending_approvals ON approvals (session) WHERE status = 'pending';

-- In the transaction that carries it out, so that no crash can leave it to be approved again.
CREATE TRIGGER approved_once_delivered AFTER INSERT ON receipts BEGIN
    UPDATE approvals SET status = 'approved', started = NEW.session, item = NULL, parked = NULL
    WHERE key = NEW.key AND status = 'pending';
END;
"""

# Format 1 kept Claude Code's own instructions with an imported session, and sent them again.
# They are sent only with an entry that is intact.
_WITHOUT_IMPORTED_INSTRUCTIONS = """
-- A file of `omni open` is no import. Its marks have the largest size, here in MessagePack.
WITH imports AS (SELECT * FROM origins WHERE NOT instr(marks, x'cf7fffffffffffffff')),
families AS (
    SELECT family FROM sessions JOIN imports ON session = sessions.id
    UNION
    -- Forks outlive a session that was removed. They are known by their first message.
    SELECT family FROM nodes JOIN entries ON entries.id = entry JOIN imports ON session IS NULL
    WHERE count = 1 AND instr(marks, CAST(message_id AS BLOB)))
UPDATE nodes SET intact = 0 WHERE family IN families
AND (SELECT instr(body, CAST('"engine":"claude"' AS BLOB)) FROM entries WHERE id = entry);
"""

_JOBS = """
-- Background work that is running. What a dead daemon leaves here was lost with it.
CREATE TABLE jobs (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    job BLOB NOT NULL
);
CREATE INDEX jobs_by_session ON jobs (session);

-- What the model must be told before its next prompt.
CREATE TABLE untold (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    text TEXT NOT NULL
);
CREATE INDEX untold_by_session ON untold (session);
"""

_WINDOWS = """
-- What each engine last reported of each model. An empty model is the engine's own choice.
CREATE TABLE windows (
    engine TEXT NOT NULL,
    model TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (engine, model)
) WITHOUT ROWID;

-- In earlier formats, a session's `window` was always what its engine had reported.
UPDATE sessions SET record = CAST(json_set(
    CAST(record AS TEXT),
    '$.session.reported_window',
    json_object('tokens', json_extract(CAST(record AS TEXT), '$.session.window'))) AS BLOB)
WHERE CASE WHEN json_valid(CAST(record AS TEXT))
    THEN json_extract(CAST(record AS TEXT), '$.session.window') END;
"""

_REPLAYS_AND_RACES = """
ALTER TABLE queue ADD COLUMN replayed INTEGER NOT NULL DEFAULT 0;

-- What an unfinished replay has yet to add as it is. `after` is a position in the queue.
CREATE TABLE kept_entries (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    after INTEGER NOT NULL,
    entry BLOB NOT NULL
);
CREATE INDEX kept_entries_by_session ON kept_entries (session, after);

-- The sessions that a race started, each with its check and its result.
CREATE TABLE attempts (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    body BLOB NOT NULL
);
"""

_STEERING = """
ALTER TABLE queue ADD COLUMN steer INTEGER NOT NULL DEFAULT 0;

-- The name comes first, so that it can be read without the file.
CREATE TABLE draft_attachments (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name TEXT NOT NULL,
    part BLOB NOT NULL
);
CREATE INDEX draft_attachments_by_session ON draft_attachments (session);

-- Sub-agents and their own messages, which are in no context.
CREATE TABLE sub_agents (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id TEXT NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (session, id)
);
CREATE TABLE sub_agent_steps (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    agent TEXT NOT NULL,
    message BLOB NOT NULL
);
CREATE INDEX sub_agent_steps_by_agent ON sub_agent_steps (session, agent);
"""

_NATIVE_COPIES = """
ALTER TABLE origins ADD COLUMN role TEXT NOT NULL DEFAULT 'imported';
ALTER TABLE origins ADD COLUMN is_current INTEGER NOT NULL DEFAULT 0;

-- Session files that omni has left with an engine, whose new turns come back.
CREATE TABLE native_copies (
    path BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL
) WITHOUT ROWID;
"""

_SLIMS = """
CREATE INDEX slims ON entries (id) WHERE kind = 'slim';
"""

_CLEARS = """
CREATE INDEX clears ON entries (id) WHERE kind = 'clear';
"""

_USAGE = """
-- What each request to a model used. A row outlives its session, so it holds none of its words.
CREATE TABLE charges (
    key INTEGER PRIMARY KEY,
    session TEXT REFERENCES sessions ON DELETE SET NULL,
    time REAL NOT NULL,
    engine TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    hour_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,
    rate TEXT NOT NULL
);
CREATE INDEX charges_by_session ON charges (session);

-- What one release of the price library says of each model.
CREATE TABLE prices (key TEXT PRIMARY KEY, release TEXT NOT NULL, body BLOB NOT NULL);

-- Earlier formats took no usage from a file, so the next import reads each one for that.
UPDATE imported_files SET stamp = 'uncounted ' || stamp WHERE origin IS NOT NULL;
"""

# Step N takes a store from format N to format N + 1.
MIGRATIONS = [
    _FIRST,
    _WITHOUT_IMPORTED_INSTRUCTIONS + _JOBS,
    _WINDOWS + _REPLAYS_AND_RACES + _STEERING + _SLIMS + _CLEARS + _NATIVE_COPIES + _USAGE,
]
# What SQL cannot do of step N is done by functions, after it.
FUNCTIONS = {1: [move_mentions], 2: [estimate_again, retitle, from_totals]}
