-- Format 1. Names, keys and terms are bytea: text would refuse NUL, and sort by the locale.

CREATE TABLE agentsd_memory.format (version integer NOT NULL);
INSERT INTO agentsd_memory.format VALUES (1);

-- A key that is gone keeps its row, for its version, with no length and no value.
CREATE TABLE agentsd_memory.keys (
    scope   bytea NOT NULL,
    key     bytea NOT NULL,
    doc     bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    version bigint NOT NULL,
    expires double precision,
    length  bigint,
    value   bytea,
    PRIMARY KEY (scope, key) INCLUDE (length, expires)
);
CREATE INDEX ON agentsd_memory.keys (expires) WHERE expires IS NOT NULL;

CREATE TABLE agentsd_memory.postings (
    scope bytea NOT NULL,
    term  bytea NOT NULL,
    doc   bigint NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (scope, term, doc) INCLUDE (count)
);
CREATE INDEX ON agentsd_memory.postings (doc);

CREATE TABLE agentsd_memory.receipts (
    call   bytea PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    result bytea NOT NULL
);
