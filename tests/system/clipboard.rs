//! The clipboard, on X11 and Wayland.
