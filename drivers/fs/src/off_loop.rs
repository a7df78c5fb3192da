//! Closing a file can block: a network file system flushes, and a deleted file frees its blocks.

use std::fs::File;
use std::ops::{Deref, DerefMut};

const PRESENT: &str = "the value is there until this is dropped";

/// What a handler holds between jobs. A cancel drops it on the loop, so it closes elsewhere.
pub struct OffLoop<T: Send + 'static = File>(Option<T>);

impl<T: Send> OffLoop<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    /// Closes it here and now, which a job may do.
    pub fn close(mut self) {
        self.0 = None;
    }
}

impl<T: Send> Deref for OffLoop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(PRESENT)
    }
}

impl<T: Send> DerefMut for OffLoop<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(PRESENT)
    }
}

impl<T: Send> Drop for OffLoop<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}
