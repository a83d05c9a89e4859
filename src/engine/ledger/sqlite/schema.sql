-- Times are milliseconds since 1970.
CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, recorded INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX entries_by_time ON entries (recorded);

-- What later requests are compared with. `total` is the running sum of the shapes' sizes.
CREATE TABLE shapes (number INTEGER PRIMARY KEY, total INTEGER NOT NULL, shape TEXT NOT NULL);
CREATE INDEX shapes_by_total ON shapes (total);
CREATE TABLE keys (key INTEGER PRIMARY KEY, number INTEGER NOT NULL);
CREATE INDEX keys_by_number ON keys (number);

-- Requests that wait for their usage.
CREATE TABLE held (id TEXT PRIMARY KEY, at INTEGER NOT NULL, total INTEGER NOT NULL, request TEXT NOT NULL);
CREATE INDEX held_by_time ON held (at);
CREATE INDEX held_by_total ON held (total);

-- In the file, so that a process which says nothing of retention does not undo what another has said.
CREATE TABLE retention (requests INTEGER, millis INTEGER);
INSERT INTO retention VALUES (NULL, NULL);
