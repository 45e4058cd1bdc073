-- Times are milliseconds since 1970.
CREATE TABLE keys (
    prefix TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    hash BLOB NOT NULL,
    scopes TEXT NOT NULL, -- separated by spaces
    rate TEXT,
    created INTEGER NOT NULL,
    expires INTEGER,
    revoked INTEGER,
    uses INTEGER NOT NULL,
    uses_on_last_day INTEGER NOT NULL,
    last_use INTEGER
) STRICT;

CREATE UNIQUE INDEX unrevoked_names ON keys (name) WHERE revoked IS NULL;

-- Servers poll this. Triggers keep it, so that a row deleted by hand counts as well.
CREATE TABLE keys_version (version INTEGER NOT NULL) STRICT;
INSERT INTO keys_version VALUES (0);

CREATE TRIGGER key_added AFTER INSERT ON keys
BEGIN UPDATE keys_version SET version = version + 1; END;

CREATE TRIGGER key_revoked AFTER UPDATE OF revoked ON keys
BEGIN UPDATE keys_version SET version = version + 1; END;

CREATE TRIGGER key_deleted AFTER DELETE ON keys
BEGIN UPDATE keys_version SET version = version + 1; END;
