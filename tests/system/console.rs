//! The console in tmux, with the display and input drivers.
