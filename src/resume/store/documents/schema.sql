-- Format version 1. Times are Unix milliseconds, and `user`, `list` and `key` are hashes in hex.

CREATE TABLE documents (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  user TEXT NOT NULL,
  list TEXT NOT NULL,
  revision INTEGER NOT NULL,
  updated INTEGER NOT NULL,
  used INTEGER NOT NULL,
  bytes INTEGER NOT NULL
) STRICT;
CREATE INDEX documents_by_list ON documents (list, updated, key);
CREATE INDEX documents_by_use ON documents (used);

CREATE TABLE parts (
  document INTEGER NOT NULL,
  name TEXT NOT NULL,
  value BLOB NOT NULL,
  UNIQUE (document, name)
) STRICT;

CREATE TABLE users (user TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
