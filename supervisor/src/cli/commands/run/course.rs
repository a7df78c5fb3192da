//! A run from its start to its record. Once there is an archive, every way out completes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use agentsd_runtime::syscalls::proc::Exit;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::{FilePath, Grant, clock};
use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::low_level::signal_name;
use signal_hook_tokio::Signals;

use super::archive::{self, Archive, Audit, Record, Status};
use super::command::Command;
use super::gateway::{Gateway, Provider};
use super::job::Job;
use super::program::{Keeper, Program};
use super::screen::Screen;
use super::socket::Socket;
use super::workspace::Workspace;
use super::{Setback, memory};
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::occasion::{Occasion, Summons, Terms};
use crate::config::profile::Profile;
use crate::keeper::{doors, is_ignored};

struct Course<'a> {
    job: &'a Job,
    summons: Summons,
    archive: Archive,
    audit: Audit,
    workspace: PathBuf,
    record: Record,
    signals: Signals,
    /// Once the archive is complete, a signal ends this process as it would any other.
    is_over: Arc<AtomicBool>,
}

/// Gives the archive's folder too.
pub async fn run(
    job: &Job,
    context: &Context,
    screen: &Screen,
) -> Result<(String, Record), Setback> {
    let began = Instant::now();
    let mut summons = Summons::new(context).map_err(Setback::Daemon)?;
    summons.withheld.extend(job.profile().model.api_key_env.clone());
    let Some((command, provider)) = &job.launch else {
        let summary = memory::summary_for_dry_run(job, summons.clone()).await;
        let summary = summary.map_err(Setback::Daemon)?;
        let mut course = Course::begin(job, summons).map_err(Setback::Archive)?;
        let prompt = job.loaded.system_prompt(&summary);
        course.archive.write(archive::SYSTEM_PROMPT, &prompt).map_err(Setback::Archive)?;
        course.record.status = Status::DryRun;
        return course.finish(began);
    };

    // It makes its namespaces while the daemon is asked.
    let keeper = Keeper::start();
    let (_, operator) = summons.operator().await.map_err(Setback::Daemon)?;
    memory::check_provider(job, &operator).await?;
    let hidden = operator.call(sys::Hidden {}).await;
    let secrets = hidden.map_err(|error| Setback::Daemon(error.into()))?.paths;
    let mut course = Course::begin(job, summons).map_err(Setback::Archive)?;
    course.record.command = command.words.clone();
    let ran = course.execute(keeper, secrets, command, provider, screen).await;
    if let Err(failure) = ran.and(course.audit.check()) {
        course.record.reason = Some(failure.message);
    } else {
        course.record.status = Status::Success;
    }
    if job.profile().memory.has_candidates() {
        match memory::staged(&operator, &course.archive.id).await {
            Ok(staged) => course.record.staged = staged,
            Err(error) => screen.warn(&format!("cannot list its changes to memory: {error}")),
        }
    }
    course.finish(began)
}

impl<'a> Course<'a> {
    fn begin(job: &'a Job, summons: Summons) -> Outcome<Self> {
        let (mut caught, is_over) = (vec![SIGINT, SIGTERM], Arc::<AtomicBool>::default());
        // Under `nohup`, a run is meant to outlast its terminal.
        caught.extend((!is_ignored(SIGHUP)).then_some(SIGHUP));
        let release =
            |&signal| flag::register_conditional_default(signal, is_over.clone()).map(drop);
        let signals = caught.iter().try_for_each(release).and_then(|()| Signals::new(&caught));
        let signals = signals.map_err(|cause| Failure::io("cannot catch Ctrl-C", &cause))?;
        let archive = Archive::create(&job.runs)?;
        archive.write(archive::CONFIG, &job.profile().to_yaml())?;
        archive.write(archive::PROMPT, &job.prompt)?;
        let workspace =
            job.workspace.clone().unwrap_or_else(|| archive.folder.join(archive::WORKSPACE));
        let record = Record {
            format: archive::FORMAT,
            run_id: archive.id.clone(),
            profile: job.profile().profile.id.clone(),
            fingerprint: job.loaded.fingerprint(),
            overrides: job.overrides.clone(),
            workspace: workspace.to_string_lossy().into(),
            started: clock::now(),
            ..Record::default()
        };
        Ok(Self {
            job,
            summons,
            audit: archive.begin_audit()?,
            archive,
            workspace,
            record,
            signals,
            is_over,
        })
    }

    fn finish(self, began: Instant) -> Result<(String, Record), Setback> {
        let Self { archive, mut record, job, is_over, .. } = self;
        // A run that failed before it had read its memory.
        if !archive.folder.join(archive::SYSTEM_PROMPT).exists() {
            let prompt = job.loaded.system_prompt(&Vec::new());
            archive.write(archive::SYSTEM_PROMPT, &prompt).map_err(Setback::Archive)?;
        }
        record.seconds = began.elapsed().as_secs_f64();
        archive.write_json(archive::RESULT, &record).map_err(Setback::Archive)?;
        is_over.store(true, Ordering::SeqCst);
        Ok((archive.folder.to_string_lossy().into(), record))
    }

    /// An error is why the run has failed.
    async fn execute(
        &mut self,
        keeper: Keeper,
        secrets: Vec<FilePath>,
        command: &Command,
        provider: &Provider,
        screen: &Screen,
    ) -> Outcome {
        let (job, profile) = (self.job, self.job.profile());
        let workspace = Workspace::prepare(&self.workspace, profile, &job.runs)?;
        let terms = self.terms();
        let granted = async {
            let summary = memory::summary(job, self.summons.clone()).await?;
            self.archive.write(archive::SYSTEM_PROMPT, &job.loaded.system_prompt(&summary))?;
            Occasion::begin_by(self.summons.clone(), terms).await
        };
        let occasion = tokio::select! {
            granted = granted => granted?,
            stopped = stop(&mut self.signals) => return Err(stopped),
        };

        let ended = self.attend(&occasion, keeper, secrets, command, provider, screen).await;
        occasion.end().await;
        workspace.survey(profile, &mut self.record);
        let Exit { exit_code, signal, timed_out, reason } = ended?;
        (self.record.exit_code, self.record.signal) = (exit_code, signal);
        let ending = match (exit_code, signal) {
            _ if timed_out => {
                self.record.status = Status::TimedOut;
                let seconds = profile.runtime.timeout_seconds.unwrap_or_default();
                format!("it was killed after {seconds} s (`runtime.timeout_seconds`)")
            }
            (Some(0), _) if self.record.missing.is_empty() => return Ok(()),
            (Some(0), _) => format!("it did not leave {}", self.record.missing.join(", ")),
            (Some(code), _) => format!("the program exited with code {code}"),
            (None, signal) => {
                format!(
                    "the program was killed by {}",
                    signal.and_then(signal_name).unwrap_or("a signal")
                )
            }
        };
        let reason = reason.map(|it| it.replace("`limits.", "`tools.filesystem."));
        Err(Failure::failed(reason.map_or(ending.clone(), |reason| format!("{ending}: {reason}"))))
    }

    /// Starts the program, and serves it until its whole tree is gone.
    async fn attend(
        &mut self,
        occasion: &Occasion,
        keeper: Keeper,
        secrets: Vec<FilePath>,
        command: &Command,
        provider: &Provider,
        screen: &Screen,
    ) -> Outcome<Exit> {
        let (job, welcome) = (self.job, occasion.welcome().await);
        let Profile { runtime, .. } = job.profile();
        let socket = Socket::new(occasion, self.audit.clone())?;
        let gateway =
            Gateway::new(provider, runtime.max_steps, self.summons.clone(), self.audit.clone());
        let mut program = Program {
            agent: self.audit.agent.clone(),
            grant: self.programs_grant(command, welcome.reserved),
            secrets,
            command,
            variables: self.variables(&socket),
            runtime,
        };
        program.variables.extend(provider.variables());

        let served = async {
            let doors = program.launch(&keeper).await?;
            tokio::select! {
                exit = keeper.follow(runtime.stream, screen) => exit,
                never = socket.serve(doors.socket) => match never {},
                never = gateway.serve(doors.gateway) => match never {},
            }
        };
        let ended = tokio::select! {
            ended = served => ended,
            stopped = stop(&mut self.signals) => Err(stopped),
        };
        keeper.end(runtime.stream, screen).await;
        self.record.steps = gateway.steps();
        ended.map(|exit| Exit { reason: exit.reason.or(gateway.refusal()), ..exit })
    }

    fn terms(&self) -> Terms {
        let (profile, audit) = (self.job.profile(), self.audit.clone());
        let witness = move |lines: Vec<_>, lost| {
            audit.append(&lines);
            if lost > 0 {
                audit.note(archive::AUDIT_GAP, "busy", Some(format!("{lost} lines")));
            }
        };
        Terms {
            name: self.audit.agent.clone(),
            grant: self.job.grant(&self.workspace),
            memory_scope: Some(profile.profile.id.clone()),
            candidate: profile.memory.has_candidates().then(|| self.archive.id.clone()),
            workspace_access: profile.tools.filesystem.access(),
            witness: Some(Arc::new(witness)),
        }
    }

    /// The agent's, with the archive and what the command needs.
    fn programs_grant(&self, command: &Command, reserved: Vec<FilePath>) -> Grant {
        let filesystem = &self.job.profile().tools.filesystem;
        let read = self.job.readable.iter().chain(&command.readable).chain([&self.archive.folder]);
        let mut grant = Grant {
            workspace: self.workspace.clone().into(),
            workspace_access: filesystem.access(),
            read: read.map(Into::into).collect(),
            protect: self.job.protected(&self.workspace),
            reserved,
            ..Grant::default()
        };
        grant.limits.max_file_bytes = Some(filesystem.max_file_bytes);
        grant
    }

    fn variables(&self, socket: &Socket) -> Vec<(&'static str, String)> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let skills: Vec<_> = self.job.loaded.skills.iter().map(|it| text(&it.folder)).collect();
        vec![
            ("AGENTSD_SOCKET", doors::SOCKET.into()),
            ("AGENTSD_AGENT", self.audit.agent.clone()),
            ("AGENTSD_TOKEN", socket.token.clone()),
            ("AGENTSD_MODEL", self.job.profile().model.name.clone()),
            ("AGENTSD_RUN_DIR", text(&self.archive.folder)),
            ("AGENTSD_SKILLS", skills.join(":")),
            // Its output is a pipe, which Python would fill before it showed anything.
            ("PYTHONUNBUFFERED", "1".into()),
            // A cache is written by a rename, which `delete: false` forbids.
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ]
    }
}

async fn stop(signals: &mut Signals) -> Failure {
    let name = signals.next().await.and_then(signal_name).unwrap_or("a signal");
    Failure::failed(format!("it was interrupted by {name}"))
}
