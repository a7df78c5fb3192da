//! `agentsd mcp` beside the reference server for files, under one small client.

use std::process::{Command, Stdio};
use std::time::Instant;

use agentsd_runtime::wire::limits::KIB;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::daemon::{AGENT, Daemon};
use crate::programs::{Dialogue, find};
use crate::report::Bound::AtLeast;
use crate::report::{Row, Unit};
use crate::rounds::{alternate, median_time};

const PEER: &str = "server-filesystem";

pub fn mcp() -> Result<Vec<Row>> {
    let mut theirs = Command::new(find("mcp-server-filesystem", "npm, and run tests/bench")?);
    let daemon = Daemon::start()?;
    let workspace = daemon.home.workspaces.join(AGENT);
    let file = workspace.join(&*daemon.file_to_read(AGENT, KIB)?.path);
    let mut ours = daemon.command();
    ours.args(["mcp", "--agent", AGENT]);
    theirs.arg(&workspace);

    let start = |command: &mut Command| {
        let began = Instant::now();
        Session::start(command).map(|_running| began.elapsed().as_secs_f64())
    };
    let starts = alternate([&mut || start(&mut ours), &mut || start(&mut theirs)])?;

    let (mut ours, mut theirs) = (Session::start(&mut ours)?, Session::start(&mut theirs)?);
    let read = |session: &mut Session, tool: &str| {
        let params = json!({"name": tool, "arguments": {"path": file}});
        median_time(|| {
            let result = session.request("tools/call", &params)?;
            let length = result["content"][0]["text"].as_str().map(str::len);
            ensure!(length == Some(KIB), "{tool} gave {result}");
            Ok(())
        })
    };
    let mut our_round = || read(&mut ours, "fs_read");
    let reads = alternate([&mut our_round, &mut || read(&mut theirs, "read_text_file")])?;
    Ok(vec![
        Row::beside(PEER, "Reading 1 KiB over MCP", reads, Unit::Seconds)
            .speedup_must_be(AtLeast(4.0)),
        Row::beside(PEER, "Starting the MCP server and listing its tools", starts, Unit::Seconds)
            .speedup_must_be(AtLeast(10.0)),
    ])
}

struct Session {
    server: Dialogue,
    last_id: u64,
}

impl Session {
    /// Up to where a host can use it, in the era that both servers speak.
    fn start(command: &mut Command) -> Result<Self> {
        let mut session =
            Self { server: Dialogue::start(command.stderr(Stdio::null()))?, last_id: 0 };
        let client = json!({"name": "benchmark", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        session.request("initialize", &hello)?;
        session.server.tell(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        ensure!(session.request("tools/list", &json!({}))?["tools"][0].is_object(), "no tools");
        Ok(session)
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.last_id += 1;
        let id = self.last_id;
        self.server
            .tell(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut response: Value = self.server.hear()?.parse()?;
        ensure!(response["id"] == id && response["result"].is_object(), "{method}: {response}");
        Ok(response["result"].take())
    }
}
