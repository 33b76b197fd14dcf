-- Format 1 is released, so this file never changes.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- `sequence` rises with every write to the scope, so a process can ask what changed since it last
-- looked. `epoch` rises when that question has no answer, as after an erasure.
CREATE TABLE scopes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL,
    epoch INTEGER NOT NULL
) STRICT;

-- What retrieval knows of a record. Ids are never reused, so they give the insertion order.
CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope_id INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    is_current INTEGER NOT NULL,
    expires_at INTEGER,
    retired_at INTEGER,
    is_historical INTEGER NOT NULL,
    dated_at INTEGER NOT NULL,
    source_key INTEGER NOT NULL,
    is_code INTEGER NOT NULL,
    term_count INTEGER NOT NULL,
    vector_count INTEGER NOT NULL,
    text_key INTEGER NOT NULL,
    -- The model's distinct token ids, as 32-bit integers. They come and go with the vectors.
    tokens BLOB,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX documents_by_change ON documents (scope_id, sequence);
CREATE INDEX documents_by_text ON documents (scope_id, text_key);
CREATE INDEX documents_in_use ON documents (scope_id, kind, expires_at) WHERE is_current = 1;
CREATE INDEX documents_without_vectors ON documents (is_historical, id) WHERE vector_count = 0;
CREATE INDEX documents_to_compact ON documents (id)
    WHERE retired_at IS NOT NULL AND (is_historical = 0 OR vector_count > 0);

CREATE TABLE labels (
    scope_id INTEGER NOT NULL,
    label TEXT NOT NULL,
    document_id INTEGER NOT NULL,
    PRIMARY KEY (scope_id, label, document_id)
) STRICT, WITHOUT ROWID;

-- Terms arrive analysed and separated by spaces, so every other character is part of a term.
CREATE VIRTUAL TABLE terms USING fts5(
    body, columnsize = 0, tokenize = "ascii tokenchars '!#$%&''()*+,-./:;<=>?@[\]^_`{|}~'"
);
INSERT INTO terms (terms, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE postings USING fts5vocab(terms, instance);

CREATE TABLE idempotency_keys (
    scope_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    payload_digest TEXT NOT NULL,
    document_id INTEGER NOT NULL,
    PRIMARY KEY (scope_id, key)
) STRICT, WITHOUT ROWID;

-- One row per revision. `state` is what the revision was written as; being superseded or
-- compacted is recorded beside it, never over it.
CREATE TABLE facts (
    document_id INTEGER PRIMARY KEY,
    scope_id INTEGER NOT NULL,
    memory_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    record_id TEXT NOT NULL,
    parent_record_id TEXT,
    supersedes TEXT,
    state TEXT NOT NULL,
    superseded_at INTEGER,
    replaced_by TEXT,
    contradiction_state TEXT NOT NULL,
    memory_type TEXT NOT NULL,
    subject TEXT,
    subject_key INTEGER NOT NULL,
    source_class TEXT NOT NULL,
    source_ref TEXT NOT NULL,
    source_hash TEXT NOT NULL,
    source_fingerprint TEXT,
    extraction_method TEXT NOT NULL,
    review_ref TEXT NOT NULL,
    source_timestamp INTEGER,
    freshness TEXT NOT NULL,
    watched_path TEXT,
    recorded_stale INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    last_verified_at INTEGER,
    verified_by TEXT NOT NULL,
    contributor_class TEXT NOT NULL,
    contributor_ref TEXT,
    confidence REAL NOT NULL,
    tags TEXT NOT NULL,
    decision TEXT
) STRICT;
CREATE UNIQUE INDEX facts_by_memory ON facts (memory_id, revision);
CREATE INDEX facts_by_subject ON facts (scope_id, subject_key) WHERE superseded_at IS NULL;
CREATE INDEX facts_in_contradiction ON facts (scope_id)
    WHERE contradiction_state = 'UNRESOLVED' AND superseded_at IS NULL;
CREATE INDEX facts_pending ON facts (scope_id) WHERE state = 'CANDIDATE' AND superseded_at IS NULL;
CREATE INDEX facts_watched ON facts (scope_id)
    WHERE watched_path IS NOT NULL AND superseded_at IS NULL;

-- The columns from `status` on are a running total of `baseline` and the events, kept so that
-- recording an outcome never reads the log. Lists are JSON arrays.
CREATE TABLE capsules (
    document_id INTEGER PRIMARY KEY,
    scope_id INTEGER NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    capsule_class TEXT NOT NULL,
    knowledge_kind TEXT NOT NULL,
    summary TEXT NOT NULL,
    what_worked TEXT NOT NULL,
    when_to_apply TEXT NOT NULL,
    why_it_works TEXT NOT NULL,
    failure_conditions TEXT NOT NULL,
    bound_scenarios TEXT NOT NULL,
    tags TEXT NOT NULL,
    source_refs TEXT NOT NULL,
    target_skills TEXT NOT NULL,
    supersedes TEXT,
    content_key INTEGER NOT NULL,
    baseline TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    evidence_confidence REAL NOT NULL,
    context_fit REAL NOT NULL,
    utility_score REAL NOT NULL,
    freshness REAL NOT NULL,
    stability REAL NOT NULL,
    success_count INTEGER NOT NULL,
    failure_count INTEGER NOT NULL,
    context_count INTEGER NOT NULL,
    unconfirmed_successes INTEGER NOT NULL,
    unseen_counterexamples INTEGER NOT NULL,
    is_challenged INTEGER NOT NULL,
    is_policy INTEGER NOT NULL,
    is_vouched INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    evidence_at INTEGER NOT NULL,
    last_applied_at INTEGER
) STRICT;
CREATE UNIQUE INDEX capsules_by_id ON capsules (id, scope_id);
CREATE INDEX capsules_by_content ON capsules (scope_id, content_key);
CREATE INDEX capsules_by_status ON capsules (scope_id, status);
CREATE INDEX capsules_by_superseded ON capsules (scope_id, supersedes)
    WHERE supersedes IS NOT NULL;

-- `context_fold` is the context key without case or spacing. `other_id` is set when the event's
-- text names another capsule.
CREATE TABLE capsule_events (
    scope_id INTEGER NOT NULL,
    id INTEGER NOT NULL,
    capsule_id TEXT NOT NULL,
    event_type TEXT NOT NULL,
    context_key TEXT NOT NULL,
    context TEXT NOT NULL,
    result TEXT NOT NULL,
    source TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    context_fold TEXT NOT NULL,
    other_id TEXT,
    detail TEXT,
    PRIMARY KEY (scope_id, id)
) STRICT;
CREATE INDEX capsule_events_by_context
    ON capsule_events (scope_id, capsule_id, event_type, context_fold);
CREATE INDEX capsule_events_by_other ON capsule_events (scope_id, other_id)
    WHERE other_id IS NOT NULL;

CREATE TABLE capsule_links (
    scope_id INTEGER NOT NULL,
    from_capsule TEXT NOT NULL,
    to_capsule TEXT NOT NULL,
    relation TEXT NOT NULL,
    notes TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- For a conflict: the owner's condition that picks one side.
    resolution TEXT,
    PRIMARY KEY (scope_id, from_capsule, to_capsule, relation)
) STRICT;
CREATE INDEX capsule_links_by_target ON capsule_links (scope_id, to_capsule);

CREATE TABLE capsule_spores (
    scope_id INTEGER NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    statement TEXT NOT NULL,
    context TEXT NOT NULL,
    source TEXT NOT NULL,
    evidence_confidence REAL NOT NULL,
    tags TEXT NOT NULL,
    status TEXT NOT NULL,
    consumed_by TEXT,
    created_at INTEGER NOT NULL,
    consumed_at INTEGER,
    actor TEXT NOT NULL,
    reason TEXT,
    content_key INTEGER NOT NULL,
    PRIMARY KEY (scope_id, id)
) STRICT;
CREATE INDEX capsule_spores_by_content ON capsule_spores (scope_id, content_key);
CREATE INDEX capsule_spores_by_consumer ON capsule_spores (scope_id, consumed_by)
    WHERE consumed_by IS NOT NULL;

CREATE TABLE capsule_cases (
    scope_id INTEGER NOT NULL,
    id TEXT NOT NULL,
    inputs TEXT NOT NULL,
    output TEXT NOT NULL,
    result TEXT NOT NULL,
    change TEXT NOT NULL,
    outcome TEXT NOT NULL,
    context_key TEXT NOT NULL,
    source TEXT NOT NULL,
    spore_id TEXT,
    status TEXT NOT NULL,
    consumed_by TEXT,
    created_at INTEGER NOT NULL,
    consumed_at INTEGER,
    actor TEXT NOT NULL,
    reason TEXT,
    content_key INTEGER NOT NULL,
    PRIMARY KEY (scope_id, id)
) STRICT;
CREATE INDEX capsule_cases_by_content ON capsule_cases (scope_id, content_key);
CREATE INDEX capsule_cases_by_consumer ON capsule_cases (scope_id, consumed_by)
    WHERE consumed_by IS NOT NULL;
CREATE INDEX capsule_cases_by_spore ON capsule_cases (scope_id, spore_id)
    WHERE spore_id IS NOT NULL;

-- While a capsule exists, its events cannot be replaced, changed or deleted.
CREATE TRIGGER capsule_events_no_replace BEFORE INSERT ON capsule_events
WHEN EXISTS (SELECT 1 FROM capsule_events WHERE scope_id = new.scope_id AND id = new.id)
BEGIN SELECT RAISE(ABORT, 'capsule events are append only'); END;

CREATE TRIGGER capsule_events_no_update BEFORE UPDATE ON capsule_events
WHEN old.other_id IS NULL
    OR EXISTS (SELECT 1 FROM capsules WHERE scope_id = old.scope_id AND id = old.other_id)
BEGIN SELECT RAISE(ABORT, 'capsule events are append only'); END;

CREATE TRIGGER capsule_events_no_delete BEFORE DELETE ON capsule_events
WHEN EXISTS (SELECT 1 FROM capsules WHERE scope_id = old.scope_id AND id = old.capsule_id)
BEGIN SELECT RAISE(ABORT, 'capsule events are append only'); END;

-- To erase a capsule, delete its row in `capsules`, before touching any other table here. That
-- takes its events, links, and the spores and case cards that it consumed, and blanks its id,
-- which is made from its name, in other capsules' events. Its document is the caller's to delete,
-- as are spores and case cards that no capsule consumed.
CREATE TRIGGER capsules_erase AFTER DELETE ON capsules
BEGIN
    DELETE FROM capsule_events WHERE scope_id = old.scope_id AND capsule_id = old.id;
    UPDATE capsule_events SET result = '(forgotten)', other_id = NULL, detail = NULL
        WHERE scope_id = old.scope_id AND other_id = old.id;
    UPDATE capsules SET supersedes = NULL WHERE scope_id = old.scope_id AND supersedes = old.id;
    DELETE FROM capsule_links WHERE scope_id = old.scope_id AND from_capsule = old.id;
    DELETE FROM capsule_links WHERE scope_id = old.scope_id AND to_capsule = old.id;
    DELETE FROM capsule_cases WHERE scope_id = old.scope_id AND consumed_by = old.id;
    DELETE FROM capsule_spores WHERE scope_id = old.scope_id AND consumed_by = old.id;
END;

CREATE TRIGGER capsule_spores_erase AFTER DELETE ON capsule_spores
BEGIN
    UPDATE capsule_cases SET spore_id = NULL WHERE scope_id = old.scope_id AND spore_id = old.id;
END;

-- `body` is the checkpoint as one line of a session log. `sequence` is the scope's when it was
-- saved, and orders checkpoints that share a timestamp.
CREATE TABLE checkpoints (
    scope_id INTEGER NOT NULL,
    checkpoint_id TEXT NOT NULL,
    taken_at INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (scope_id, checkpoint_id)
) STRICT;
CREATE INDEX checkpoints_by_time ON checkpoints (scope_id, taken_at, sequence);

-- The latest compaction runs. They name no scope, so forgetting one leaves nothing here.
CREATE TABLE compaction_runs (
    id INTEGER PRIMARY KEY,
    started_by TEXT NOT NULL,
    is_whole_store INTEGER NOT NULL,
    older_than_seconds INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    outcome TEXT NOT NULL,
    compacted INTEGER NOT NULL,
    vectors_dropped INTEGER NOT NULL,
    bytes_freed INTEGER NOT NULL,
    error TEXT
) STRICT;

-- Who may call the shared server. `digest` is the SHA-256 of the token, which is itself never kept.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    grants TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
) STRICT;
