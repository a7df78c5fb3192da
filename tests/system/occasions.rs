//! Grants for the occasion, and the daemon that starts for one.
