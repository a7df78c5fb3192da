//! Keeps one agent's long searches from taking every thread.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Turns {
    by_agent: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Turns {
    /// Waits until few enough of `agent`'s turns are held.
    pub async fn take(&self, agent: &str) -> Option<OwnedSemaphorePermit> {
        self.of(agent).acquire_owned().await.ok()
    }

    fn of(&self, agent: &str) -> Arc<Semaphore> {
        let mut by_agent = self.by_agent.lock();
        by_agent.get(agent).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(AT_ONCE));
            by_agent.retain(|_, turns| turns.strong_count() > 0);
            by_agent.insert(agent.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_agent_waits_only_for_itself() {
        let turns = Turns::default();
        let held = [turns.take("ada").await, turns.take("ada").await];
        assert!(turns.take("bob").await.is_some());
        assert_eq!(turns.of("ada").available_permits(), 0);
        drop(held);
        assert_eq!(turns.of("ada").available_permits(), AT_ONCE);
    }
}
