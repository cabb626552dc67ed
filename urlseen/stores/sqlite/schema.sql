-- Format version 3 of a filter's queue. docs/formats/queue.md says what the keys, values and marks mean.
CREATE TABLE records (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
CREATE TABLE marks (mark BLOB PRIMARY KEY) WITHOUT ROWID;

-- What each recent write changed. It holds over the tables above, into which it is moved now and then.
CREATE TABLE journal (write INTEGER PRIMARY KEY, changed BLOB NOT NULL);

-- One row each: `Tally`, and the digests of the last enqueue.
CREATE TABLE tally (tally BLOB NOT NULL);
INSERT INTO tally VALUES (x'90');
CREATE TABLE IF NOT EXISTS last_batch (digests BLOB NOT NULL);
INSERT INTO last_batch SELECT x'' WHERE NOT EXISTS (SELECT * FROM last_batch);

PRAGMA user_version = 3;
