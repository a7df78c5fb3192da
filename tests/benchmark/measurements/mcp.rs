//! `agentsd mcp` beside the reference server for files, under one small client.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use agentsd_runtime::wire::limits::KIB;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::daemon::{AGENT, Daemon};
use crate::rounds::{alternate, median_time};
use crate::table::{Row, Target, Unit};

const PEER: &str = "@modelcontextprotocol/server-filesystem/dist/index.js";
const CURE: &str = "run tests/bench, which installs it";

pub fn mcp() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let workspace = daemon.home.workspaces.join(AGENT);
    let file = workspace.join(&*daemon.file_to_read(AGENT, KIB)?.path);
    let mut ours = Command::new(env::var_os("AGENTSD_BIN").context("AGENTSD_BIN is not set")?);
    ours.arg("--home").arg(daemon.home.state.parent().context("the daemon has no home")?);
    ours.args(["mcp", "--agent", AGENT]).env_remove("AGENTSD_TOKEN");
    let script = Path::new(&env::var_os("PEER_MODULES").context(CURE)?).join(PEER);
    ensure!(script.exists(), "{} is missing; {CURE}", script.display());
    let mut theirs = Command::new("node");
    theirs.arg(script).arg(&workspace);

    let start = |command: &mut Command| {
        let began = Instant::now();
        Server::start(command).map(|_running| began.elapsed().as_secs_f64())
    };
    let [our_start, their_start] =
        alternate([&mut || start(&mut ours), &mut || start(&mut theirs)])?;

    let (mut ours, mut theirs) = (Server::start(&mut ours)?, Server::start(&mut theirs)?);
    let read = |server: &mut Server, tool: &str| {
        let params = json!({"name": tool, "arguments": {"path": file}});
        median_time(|| {
            let result = server.request("tools/call", &params)?;
            let length = result["content"][0]["text"].as_str().map(str::len);
            ensure!(length == Some(KIB), "{tool} gave {result}");
            Ok(())
        })
    };
    let [our_read, their_read] = alternate([&mut || read(&mut ours, "fs_read"), &mut || {
        read(&mut theirs, "read_text_file")
    }])?;
    Ok(vec![
        Row::new("read 1 KiB over MCP, median", our_read, Unit::Seconds),
        Row::new("the same from server-filesystem", their_read, Unit::Seconds),
        Row::new("times faster", their_read / our_read, Unit::Times)
            .with_target(Target::AtLeast(4.0)),
        Row::new("start the server and list its tools", our_start, Unit::Seconds),
        Row::new("the same with server-filesystem", their_start, Unit::Seconds),
        Row::new("times faster", their_start / our_start, Unit::Times)
            .with_target(Target::AtLeast(10.0)),
    ])
}

struct Server {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Server {
    /// Up to where a host can use it, in the era that both servers speak.
    fn start(command: &mut Command) -> Result<Self> {
        let process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut process =
            process.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let mut server = Self { process, input, output: BufReader::new(output), last_id: 0 };
        let client = json!({"name": "benchmark", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        server.request("initialize", &hello)?;
        server.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        ensure!(server.request("tools/list", &json!({}))?["tools"][0].is_object(), "no tools");
        Ok(server)
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.last_id += 1;
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        )?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        let mut response: Value = line.parse().with_context(|| format!("no answer to {method}"))?;
        ensure!(
            response["id"] == self.last_id && response["result"].is_object(),
            "{method}: {line}"
        );
        Ok(response["result"].take())
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
