//! Memory on a real PostgreSQL.
