//! The hid driver, against a real X server.
