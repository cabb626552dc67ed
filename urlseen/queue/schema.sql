-- Format version 1 of a filter's queue and receipts.
CREATE TABLE entries (
    key TEXT NOT NULL,
    url TEXT NOT NULL,
    host TEXT NOT NULL,
    payload TEXT NOT NULL,
    priority INTEGER NOT NULL,
    created REAL NOT NULL,
    attempts INTEGER NOT NULL,
    state TEXT NOT NULL,
    error TEXT NOT NULL,
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL DEFAULT '',
    due REAL  -- when a lease or a delay ends
);
CREATE INDEX pending ON entries (host, priority DESC) WHERE state = 'pending';
CREATE INDEX timed ON entries (due) WHERE due IS NOT NULL;
CREATE INDEX failed ON entries (number) WHERE state = 'failed';

-- Each host with pending entries: its round, and the priority and number of its best entry.
CREATE TABLE hosts (
    host TEXT PRIMARY KEY,
    round INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    number INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX turns ON hosts (round, priority DESC, number);

-- Entries by state, since counting rows would take as long as the queue.
CREATE TABLE totals (state TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO totals VALUES ('pending', 0), ('delayed', 0), ('claimed', 0), ('failed', 0);

-- One row each: the round being served and the batches taken so far; the digests of the last batch.
CREATE TABLE progress (round INTEGER NOT NULL, serial INTEGER NOT NULL);
INSERT INTO progress VALUES (0, 0);
CREATE TABLE last_batch (digests BLOB NOT NULL);
INSERT INTO last_batch VALUES (x'');

CREATE TABLE receipts (id BLOB NOT NULL UNIQUE, answer BLOB NOT NULL, expires REAL NOT NULL);

PRAGMA user_version = 1;
