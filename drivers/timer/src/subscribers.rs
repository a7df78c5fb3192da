//! Wakes an agent's subscribers. The events themselves are on disk, and each reads at its own pace.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Subscribers(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

impl Subscribers {
    /// Changes whenever `agent` may have new events.
    pub fn join(&self, agent: &str) -> watch::Receiver<()> {
        let mut agents = self.0.lock();
        agents.retain(|_, subscribers| !subscribers.is_closed());
        agents.entry(agent.to_owned()).or_default().subscribe()
    }

    pub fn wake(&self, is_concerned: impl Fn(&str) -> bool) {
        for (_, subscribers) in self.0.lock().iter().filter(|(agent, _)| is_concerned(agent)) {
            subscribers.send_replace(());
        }
    }
}
