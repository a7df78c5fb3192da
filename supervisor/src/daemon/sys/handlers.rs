//! One handler for each `sys.*` call.

use std::sync::Arc;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::sys::*;
use agentsd_runtime::syscalls::{Empty, Syscall};
use agentsd_runtime::{Error, Result};

use super::{Sys, approvals, occasion};
use crate::daemon::bus::Directory;
use crate::daemon::host::blocking;
use crate::daemon::machine::Command;
use crate::daemon::records::{Journal, Query, Reader};
use crate::daemon::{VERSION, reload};

impl Handlers for Sys {
    async fn info(&self, args: Info, call: &mut Call<Info>) -> Result<AgentInfo> {
        let (bus, agent) = (&self.kernel.services.bus, call.agent().to_owned());
        if let Some(known) = args.after {
            bus.ask(move |directory| directory.revision.passes(known)).await?.await;
        }
        let info = bus.ask(|directory| directory.offer_to(agent)).await?;
        Ok(AgentInfo { version: VERSION.to_owned(), ..info })
    }

    async fn status(&self, _: Status, _: &mut Call<Status>) -> Result<Report> {
        self.report().await
    }

    async fn syscalls(&self, _: Syscalls, _: &mut Call<Syscalls>) -> Result<Calls> {
        self.kernel
            .services
            .bus
            .ask(|directory| Calls { calls: directory.calls().cloned().collect() })
            .await
    }

    async fn replace(&self, args: Replace, _: &mut Call<Replace>) -> Result<DriverStatus> {
        let Replace { driver, command } = args;
        let (member, config) = (self.kernel.member(&driver)?, self.kernel.config());
        let config = config.drivers.get(&driver).unwrap_or(&member.config);
        let command =
            self.kernel.versions.command_of(&driver, command.as_ref().or(config.command.as_ref()));
        self.command(&driver, Command::Replace(self.kernel.pin(command, config).await?)).await
    }

    async fn rollback(&self, args: Rollback, _: &mut Call<Rollback>) -> Result<DriverStatus> {
        self.command(&args.driver, Command::Rollback).await
    }

    async fn restart(&self, args: Restart, _: &mut Call<Restart>) -> Result<DriverStatus> {
        self.check_enabled(&args.driver)?;
        self.command(&args.driver, Command::Restart).await
    }

    async fn start(&self, args: Start, _: &mut Call<Start>) -> Result<DriverStatus> {
        self.check_enabled(&args.driver)?;
        self.command(&args.driver, Command::Start).await
    }

    async fn stop(&self, args: Stop, _: &mut Call<Stop>) -> Result<DriverStatus> {
        self.command(&args.driver, Command::Stop { reason: "the operator stopped it".into() }).await
    }

    async fn reload(&self, _: Reload, _: &mut Call<Reload>) -> Result<Reloaded> {
        Ok(Reloaded { changes: reload::reload(&self.kernel).await? })
    }

    async fn shutdown(&self, _: Shutdown, _: &mut Call<Shutdown>) -> Result<Empty> {
        self.kernel.stop_requested.notify_one();
        Ok(Empty {})
    }

    async fn rotate_token(&self, args: RotateToken, call: &mut Call<RotateToken>) -> Result<Empty> {
        let (kernel, RotateToken { agent }, asking) = (self.kernel.clone(), args, call.session());
        // In a task, so that a cancel cannot leave the file and the bus with different tokens.
        let rotated = tokio::spawn(async move {
            let _one_at_a_time = kernel.changing.lock().await;
            let (bus, name, owner) = (&kernel.services.bus, agent.clone(), kernel.clone());
            let name =
                bus.ask(move |directory| directory.check_agent(&name).map(|()| name)).await??;
            let token = blocking(move || owner.state.new_token(&name)).await?;
            let token = token.map_err(|error| Error::io(format!("{error:#}")))?;
            kernel.services.records.event("token_rotated", &agent);
            bus.ask(move |directory| directory.set_token(&agent, token, Some(asking))).await
        });
        rotated.await.map_err(|cause| Error::internal(cause.to_string()))?.map(|()| Empty {})
    }

    async fn occasion(&self, args: Occasion, call: &mut Call<Occasion>) -> Result<Empty> {
        occasion::hold(&self.kernel, args, call).await.map(|()| Empty {})
    }

    async fn dismiss(&self, Dismiss { agent }: Dismiss, _: &mut Call<Dismiss>) -> Result<Empty> {
        self.kernel.occasions.dismiss(&agent).map(|()| Empty {})
    }

    async fn hidden(&self, _: Hidden, _: &mut Call<Hidden>) -> Result<HiddenPaths> {
        Ok(HiddenPaths { paths: self.kernel.launcher.keepers.secrets().await? })
    }

    async fn logs(&self, args: Logs, call: &mut Call<Logs>) -> Result<Empty> {
        let Logs { driver, last, since, follow } = args;
        let filter = move |line: &LogLine| driver.is_none() || line.driver == driver;
        let query = Query { last, since, follow: follow.unwrap_or(false), filter };
        stream(&self.kernel.services.records.logs, query, call).await
    }

    async fn events(&self, args: Events, call: &mut Call<Events>) -> Result<Empty> {
        let Events { driver, last, since, follow } = args;
        let filter = move |event: &Event| driver.is_none() || event.driver == driver;
        let query = Query { last, since, follow: follow.unwrap_or(false), filter };
        stream(&self.kernel.services.records.events, query, call).await
    }

    async fn audit(&self, args: Audit, call: &mut Call<Audit>) -> Result<Empty> {
        let Audit { agent, last, since, follow } = args;
        let filter =
            move |line: &AuditLine| agent.as_ref().is_none_or(|agent| line.agent == *agent);
        let query = Query { last, since, follow: follow.unwrap_or(false), filter };
        stream(&self.kernel.services.records.audit, query, call).await
    }

    async fn approvals(&self, args: Approvals, call: &mut Call<Approvals>) -> Result<Empty> {
        approvals::stream(&self.kernel.services.bus, args.follow.unwrap_or(false), call).await?;
        Ok(Empty {})
    }

    async fn approval(&self, args: ShowApproval, _: &mut Call<ShowApproval>) -> Result<Approval> {
        approvals::describe(&self.kernel.services.bus, args.id, usize::MAX).await
    }

    async fn allow(&self, Allow { id }: Allow, _: &mut Call<Allow>) -> Result<Decided> {
        self.decide("call_allowed", id, Directory::allow).await
    }

    async fn deny(&self, Deny { id }: Deny, _: &mut Call<Deny>) -> Result<Decided> {
        self.decide("call_denied", id, Directory::deny).await
    }

    async fn backup(&self, _: Backup, call: &mut Call<Backup>) -> Result<BackedUp> {
        self.backups.stream(call).await
    }
}

impl Sys {
    /// Carries out a command, and reports how the driver then is.
    async fn command(&self, name: &str, command: Command) -> Result<DriverStatus> {
        self.kernel.member(name)?.driver.command(command).await?;
        let status = self.report().await?.drivers.into_iter().find(|driver| driver.name == name);
        status.ok_or_else(|| Error::not_found(format!("the driver {name} has just been removed")))
    }

    /// The event is written on the bus, so that no cancel can part it from the decision.
    async fn decide(
        &self,
        event: &'static str,
        id: String,
        decision: fn(&mut Directory, &str) -> Result<Decided>,
    ) -> Result<Decided> {
        let records = self.kernel.services.records.clone();
        let decided = self.kernel.services.bus.ask(move |directory| {
            let record = |Decided { what, .. }: &_| records.event(event, format!("{id}: {what}"));
            decision(directory, &id).inspect(record)
        });
        decided.await?
    }

    fn check_enabled(&self, name: &str) -> Result<()> {
        if self.kernel.member(name)?.config.enabled {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "the {name} driver is disabled; set `drivers.{name}.enabled` to true, and reload"
        )))
    }
}

async fn stream<S: Syscall<Item: 'static>>(
    journal: &Arc<Journal>,
    query: Query<impl Fn(&S::Item) -> bool + Send + Sync + 'static>,
    call: &mut Call<S>,
) -> Result<Empty> {
    let mut reader = Reader::open(journal, query).await?;
    while let Some(record) = reader.next().await? {
        // With no cursor: this driver ends only with the daemon, so there is nothing to resume.
        call.send(record, ()).await?;
    }
    Ok(Empty {})
}
