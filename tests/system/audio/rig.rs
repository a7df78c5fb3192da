//! A PulseAudio of the test's own, whose microphone hears its speaker, and an ear beside it.

use std::process::Command;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::audio::{Piece, Play};
use agentsd_tests::{Daemon, Running, Site, skip, until, until_some};

/// The speaker's own format, in which samples pass unchanged.
pub const NATIVE: &str = "s16le:16000:1";
pub const RATE: usize = 16_000;
pub const SOCKET: &str = "run/pulse/native";
const AGENTS: &str = "agents: {default: {allow: [audio.*]}, other: {allow: [audio.*]}}\n";

/// Samples that stay this low for so long are silence, and no part of a wave.
const QUIET: u16 = 100;
const QUIET_SAMPLES: usize = 8;

pub struct Studio {
    pub daemon: Daemon,
    pub agent: Client,
    pub other: Client,
    _server: Running,
    _ear: Running,
    /// How many of the ear's samples have been looked at.
    heard: usize,
}

impl Studio {
    pub async fn start() -> Option<Self> {
        let site = site("")?;
        let _server = start_server(&site, "").await;
        let daemon = Daemon::start_by(&site, in_session(&site, site.command("serve"))).await;
        let parec = "parec --latency-msec=20 --format=s16le --rate=16000 --channels=1 --raw ear";
        let (agent, other) = (daemon.client().await, daemon.client_as("other").await);
        let _ear = Running::spawn(program(&site, parec));
        let studio = Self { daemon, agent, other, _server, _ear, heard: 0 };
        until("the ear to open", async || !studio.ear().is_empty()).await;
        Some(studio)
    }

    /// All since the last look, once it has ended in silence.
    pub async fn hear(&mut self) -> Sound {
        let from = self.ear().len();
        let all = until_some("silence", async || {
            let all = self.ear();
            let last = all[from..].last_chunk::<{ RATE / 10 }>()?;
            last.iter().all(|&sample| sample == 0).then_some(all)
        });
        let all = all.await;
        Sound::of(&all[std::mem::replace(&mut self.heard, all.len())..])
    }

    pub async fn until_sound(&self) {
        until("a sound", async || Sound::of(&self.ear()[self.heard..]).seconds > 0.0).await;
    }

    /// Waits until what is playing now has this peak.
    pub async fn until_level(&self, level: f64) {
        let from = self.ear().len();
        until(&format!("a sound at {level}"), async || {
            let all = self.ear();
            let last = all[from..].last_chunk::<{ RATE / 10 }>();
            last.is_some_and(|last| (Sound::of(last).level - level).abs() < 0.01)
        })
        .await;
    }

    /// `kind` is `sink-inputs` or `source-outputs`. The ear is one of the latter.
    pub async fn until_streams(&self, kind: &str, count: usize) {
        let line = format!("pactl list short {kind}");
        let has = async || run(&self.daemon, &line).await.lines().count() == count;
        until(&format!("{count} {kind}"), has).await;
    }

    /// A file of 440 Hz at half of full scale. `options` are sox's, and end with the file's name.
    pub async fn tone(&self, options: &str, seconds: f64) -> Vec<u8> {
        run(&self.daemon, &format!("sox -R -D -n {options} synth {seconds} sine 440 vol 0.5"))
            .await;
        std::fs::read(self.daemon.path(options.rsplit(' ').next().unwrap())).unwrap()
    }

    /// A minute of that tone, which outlasts any test.
    pub async fn drone(&self, agent: &Client) -> OpenCall<Play> {
        let tone = self.tone("-r 16000 -c 1 drone.s16", 0.1).await;
        agent.open(whole(Some(NATIVE), tone.repeat(600))).await.unwrap()
    }

    fn ear(&self) -> Vec<i16> {
        samples(&std::fs::read(self.daemon.path("ear")).unwrap_or_default())
    }
}

/// What is not silence, so that a machine too busy to keep up changes nothing.
#[derive(Debug)]
pub struct Sound {
    pub seconds: f64,
    /// The peak of a sine wave that is as loud.
    pub level: f64,
    pub pitch: f64,
}

impl Sound {
    pub fn of(samples: &[i16]) -> Self {
        let is_quiet = |sample: &i16| sample.unsigned_abs() < QUIET;
        let runs = samples.chunk_by(|a, b| is_quiet(a) == is_quiet(b));
        let sounding = runs.filter(|run| !is_quiet(&run[0]) || run.len() < QUIET_SAMPLES);
        let wave: Vec<_> = sounding.flatten().map(|&sample| f64::from(sample) / 32768.0).collect();
        let count = wave.len().max(1) as f64;
        let rises = wave.windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0).count();
        Self {
            seconds: wave.len() as f64 / RATE as f64,
            level: (2.0 * wave.iter().map(|sample| sample * sample).sum::<f64>() / count).sqrt(),
            pitch: rises as f64 * RATE as f64 / count,
        }
    }

    #[track_caller]
    pub fn is_tone(&self, seconds: f64, level: f64, what: &str) {
        let near = |found: f64, expected: f64, share: f64| (found / expected - 1.0).abs() < share;
        let fits = near(self.seconds, seconds, 0.1)
            && near(self.level, level, 0.1)
            && near(self.pitch, 440.0, 0.05);
        assert!(fits, "{what}: expected {seconds} s of 440 Hz at {level}, and heard {self:?}");
    }
}

/// `None` if the programs are missing.
pub fn site(more_config: &str) -> Option<Site> {
    let is_there = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    if !["pulseaudio", "pactl", "sox"].iter().all(is_there) {
        skip("sound", "install pulseaudio, pulseaudio-utils, sox and libsox-fmt-mp3");
        return None;
    }
    let site = Site::new(&format!("{AGENTS}{more_config}"));
    std::fs::create_dir(site.path("run")).unwrap();
    Some(site)
}

/// As on a desktop, it listens in `XDG_RUNTIME_DIR`, and makes a cookie in `HOME`.
pub async fn start_server(site: &Site, more_options: &str) -> Running {
    let line = format!(
        "pulseaudio -n --exit-idle-time=-1 --use-pid-file=no --realtime=no --high-priority=no \
         -L 'module-null-sink norewinds=1 format=s16le rate=16000 channels=1' \
         {more_options} -L module-native-protocol-unix"
    );
    let server = Running::spawn(program(site, &line));
    let answers =
        async || Running::spawn(program(site, "pactl info")).finish().await.code == Some(0);
    until("PulseAudio to answer", answers).await;
    server
}

pub fn in_session(site: &Site, mut command: Command) -> Command {
    command.env("XDG_RUNTIME_DIR", site.path("run"));
    command
}

pub async fn run(site: &Site, line: &str) -> String {
    Running::spawn(program(site, line)).finish().await.ok()
}

fn program(site: &Site, line: &str) -> Command {
    let words = site.words(line);
    let mut command = in_session(site, site.program(&words[0]));
    // Neither a client nor the server is to look for the machine's own.
    command.args(&words[1..]).env("PULSE_SERVER", site.path(SOCKET));
    for bus in ["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"] {
        command.env(bus, site.expand("unix:path=$T/no-bus"));
    }
    command
}

pub fn whole(format: Option<&str>, data: impl Into<Vec<u8>>) -> Play {
    Play { format: format.map(Into::into), data: Some(data.into().into()) }
}

pub fn piece(data: &[u8]) -> Piece {
    Piece { data: data.into(), format: None }
}

pub async fn upload(agent: &Client, format: Option<&str>) -> OpenCall<Play> {
    agent.open(Play { format: format.map(Into::into), data: None }).await.unwrap()
}

pub fn samples(bytes: &[u8]) -> Vec<i16> {
    bytes.as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair)).collect()
}
