//! The `sys.*` calls. They are served by a driver like any other, which happens to be a task in the
//! daemon, so they have the same deadlines, cancel, credit and schemas with no code of their own.

mod approvals;
mod backup;
mod handlers;
mod occasion;
mod status;
mod usage;

use std::sync::Arc;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::{Result, driver};
use backup::Backups;
pub use status::summary;
use usage::Usage;

use super::VERSION;
use super::driver::Driver;
use super::kernel::Kernel;
use super::machine::Command;
use super::version::{Program, Setup, Version};
use crate::config::Supervision;

#[derive(Clone)]
struct Sys {
    kernel: Arc<Kernel>,
    usage: Arc<Usage>,
    backups: Backups,
}

impl driver::Driver for Sys {
    /// This driver drains only as the daemon stops, and then no approval can come any more.
    async fn drain(&self) -> Result<()> {
        self.kernel.occasions.close();
        self.kernel.services.bus.ask(|directory| directory.approvals.close()).await
    }
}

/// Puts the `sys` driver on the bus, and waits until it serves.
pub async fn attach(kernel: &Arc<Kernel>) -> Result<Driver> {
    let backups = Backups::new(kernel).await;
    let sys = Sys { kernel: kernel.clone(), usage: Arc::default(), backups };
    let program = Program::InProcess(Arc::new(move |socket| {
        let sys = sys.clone();
        Box::pin(async move {
            if let Err(error) =
                driver::serve(socket, sys::routes(), VERSION, async |_| Ok(sys)).await
            {
                tracing::error!("the sys calls failed: {error}");
            }
        })
    }));
    let version = Version::unpinned(vec![sys::FAMILY.to_owned()], Setup::default(), program);
    // Timeouts that are set too short must not cost the operator the calls that mend them.
    let tuning = Supervision::default();
    let (driver, started) =
        kernel.attach(sys::FAMILY, Arc::new(version), tuning, Command::Start).await?;
    started.await.map(|()| driver)
}
