-- Format version 2 of a filter's queue and receipts. The columns are described in `Entry` and `HostRecord`.
CREATE TABLE queue (
    number INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    url TEXT NOT NULL,
    host TEXT NOT NULL,
    priority INTEGER NOT NULL,
    since REAL NOT NULL,
    attempts INTEGER NOT NULL,
    state INTEGER NOT NULL,
    error TEXT NOT NULL,
    token TEXT NOT NULL,
    due REAL NOT NULL,
    visit INTEGER NOT NULL,
    interval REAL NOT NULL,
    ticket TEXT NOT NULL,
    size INTEGER NOT NULL
);
CREATE INDEX places ON queue (state, host, priority DESC);
CREATE INDEX leases ON queue (due) WHERE state BETWEEN 2 AND 3;
CREATE INDEX timers ON queue (due) WHERE state BETWEEN 4 AND 6;
CREATE INDEX ages ON queue (since) WHERE state < 4;

-- Apart, so that a change of state neither reads nor rewrites them.
CREATE TABLE payloads (number INTEGER PRIMARY KEY, payload TEXT NOT NULL);

-- Entries by the start of their key. Keys are random, so this is filled only once somebody looks one up.
CREATE TABLE listed (key TEXT, number INTEGER, PRIMARY KEY (key, number)) WITHOUT ROWID;

CREATE TABLE host_records (
    name TEXT PRIMARY KEY,
    record BLOB NOT NULL,
    round INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    number INTEGER NOT NULL,
    wake REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX host_turns ON host_records (round, priority DESC, number) WHERE round > 0;
CREATE INDEX sleeping ON host_records (wake) WHERE wake > 0;

CREATE TABLE blocks (block TEXT PRIMARY KEY) WITHOUT ROWID;

-- One row each: `Progress`, and the digests of the last batch.
CREATE TABLE state (progress BLOB NOT NULL);
INSERT INTO state VALUES (x'90');
CREATE TABLE IF NOT EXISTS last_batch (digests BLOB NOT NULL);
INSERT INTO last_batch SELECT x'' WHERE NOT EXISTS (SELECT * FROM last_batch);

CREATE TABLE IF NOT EXISTS receipts (id BLOB NOT NULL UNIQUE, answer BLOB NOT NULL, expires REAL NOT NULL);

PRAGMA user_version = 2;
