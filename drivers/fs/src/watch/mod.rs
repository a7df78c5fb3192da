//! Reports changes to a file, in a folder, or in a tree.
//!
//! The `hub` reads the kernel's events and puts them in each watch's inbox, which has a bound. When
//! its reader has room, a job has the `watcher` turn what is there into changes. So a watch that
//! nobody reads costs a full inbox and nothing more, and is told to `rescan` afterwards.

mod folders;
mod hub;
mod watcher;

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::fs::{ChangeKind, Watch};
pub use hub::LazyHub;
pub use watcher::Watcher;

use crate::background::{Crew, Interest};
use crate::off_loop::OffLoop;

/// A watch cannot go on where it stopped, so its cursor only says that it has begun.
const CURSOR: bool = true;

pub async fn watch(crew: &Crew, mut watcher: Watcher, call: &mut Call<Watch>) -> Result<Empty> {
    let (interest, inbox) = (Interest::default(), watcher.inbox());
    watcher.wanted = interest.wanted();
    let mut watcher = OffLoop::new(watcher);
    watcher = crew.start(move || watcher.establish().map(|()| watcher)).await?;
    if call.cursor::<bool>()?.is_none() {
        call.send(watcher.of_all(ChangeKind::Ready), CURSOR).await?;
    }
    if call.is_repeat() {
        call.send(watcher.of_all(ChangeKind::Rescan), CURSOR).await?;
    }
    loop {
        inbox.wait().await;
        let changes;
        (changes, watcher) = crew.start(move || Ok((watcher.catch_up()?, watcher))).await?;
        for change in changes {
            call.send(change, CURSOR).await?;
        }
    }
}
