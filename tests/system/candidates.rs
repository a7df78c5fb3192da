//! A run's memory, which waits to be accepted.
