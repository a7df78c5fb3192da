//! What one tool call leaves for a later one.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// When it is full, what has lain longest is dropped.
pub struct Shelf<T> {
    things: Mutex<VecDeque<(String, T)>>,
    room: usize,
}

impl<T> Shelf<T> {
    pub fn new(room: usize) -> Self {
        Self { things: Mutex::default(), room }
    }

    pub fn put(&self, key: String, thing: T) {
        let mut things = self.things.lock();
        things.retain(|(other, _)| *other != key);
        if things.len() == self.room {
            things.pop_front();
        }
        things.push_back((key, thing));
    }

    pub fn take(&self, key: &str) -> Option<T> {
        self.take_if(key, |_| true)
    }

    pub fn take_if(&self, key: &str, fits: impl Fn(&T) -> bool) -> Option<T> {
        let mut things = self.things.lock();
        let place = things.iter().position(|(other, thing)| other == key && fits(thing))?;
        things.remove(place).map(|(_, thing)| thing)
    }
}

/// Short enough for a model to copy, and not one that an earlier server gave it.
pub fn new_handle() -> String {
    format!("h{:08x}", fastrand::u32(..))
}
