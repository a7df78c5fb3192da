//! Closing a file can block: a network file system flushes, and a deleted file frees its blocks.

use std::fs::File;

/// A file that a handler holds between jobs. A cancel drops it on the loop, so it closes elsewhere.
pub struct OffLoop(Option<File>);

impl OffLoop {
    pub fn new(file: File) -> Self {
        Self(Some(file))
    }

    /// Closes it here and now, which a job may do.
    pub fn close(mut self) {
        self.0 = None;
    }
}

impl std::ops::Deref for OffLoop {
    type Target = File;

    fn deref(&self) -> &File {
        self.0.as_ref().expect("the file is there until this is dropped")
    }
}

impl Drop for OffLoop {
    fn drop(&mut self) {
        if let Some(file) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(file));
        }
    }
}
