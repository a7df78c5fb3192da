//! Leaves nothing of a dead driver behind.
//!
//! A living driver adopts its own orphans, and the daemon adopts those of a dead one. So any child
//! that the daemon did not start is left over from a death, whatever session it has moved to.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{self, Pid, Signal, WaitOptions};

/// Between looks at a stray that is slow to die.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Children(Arc<Mutex<HashSet<u32>>>);

/// Marks a child as the daemon's own.
pub struct Known {
    children: Children,
    pid: u32,
}

impl Children {
    pub fn adopt_orphans() -> std::io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        // A script that ends in `exec agentsd serve` may have left children of its own.
        Ok(Self(Arc::new(Mutex::new(list().into_iter().collect()))))
    }

    /// Call this straight after the spawn, with no `await` between.
    pub fn register(&self, pid: u32) -> Known {
        self.0.lock().insert(pid);
        Known { children: self.clone(), pid }
    }

    /// Returns once every stray is gone, and all that it had started.
    pub async fn sweep_to_the_end(&self) {
        let own = self.0.lock().len();
        self.sweep();
        while self.0.lock().len() > own {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn sweep(&self) {
        let mut strays = list();
        strays.retain(|pid| !self.0.lock().contains(pid));
        for stray in strays {
            let Some(pid) = i32::try_from(stray).ok().and_then(Pid::from_raw) else { continue };
            let _ = process::kill_process(pid, Signal::KILL);
            // Its own children come to the daemon as it dies, and are swept in their turn.
            let known = self.register(stray);
            tokio::spawn(async move {
                let mut pause = Duration::from_millis(1);
                while let Ok(None) = process::waitpid(Some(pid), WaitOptions::NOHANG) {
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
                known.sweep_up();
            });
        }
    }
}

impl Known {
    /// Call this once the child is reaped.
    pub fn sweep_up(self) {
        self.children.0.lock().remove(&self.pid);
        self.children.sweep();
    }
}

/// Orphans go to the main thread. What another thread has started is not in its list.
fn list() -> Vec<u32> {
    let list = std::fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id()));
    list.unwrap_or_default().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}
