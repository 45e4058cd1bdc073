CREATE TABLE records (
    key TEXT NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    expires INTEGER,
    value BLOB NOT NULL
) STRICT;

CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;

-- The bus. Ids have no gaps, so a reader can tell that it was too slow for a message.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sent INTEGER NOT NULL,
    message BLOB NOT NULL
) STRICT;
