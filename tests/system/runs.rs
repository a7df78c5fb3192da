//! Run profiles.
