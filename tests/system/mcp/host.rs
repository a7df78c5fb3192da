//! The host's side of one `agentsd mcp`.

use std::collections::VecDeque;
use std::fs::File;
use std::process::{Command, Stdio};

use agentsd_tests::{Site, within};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

pub const BOTH_ERAS: [Era; 2] = [Era::Handshake, Era::Stateless];
/// A PNG of one pixel, and the same as base64.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0:~\x9bU\
    \0\0\0\nIDATx\x9cc`\0\0\0\x02\0\x01H\xaf\xa4q\0\0\0\0IEND\xaeB`\x82";
pub const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
pub const LONGEST_TEXT: usize = 34 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Handshake,
    Stateless,
}

pub struct Host {
    pub era: Era,
    capabilities: Value,
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    /// What came while something else was awaited.
    unread: VecDeque<Value>,
    last_id: u64,
}

/// `grant` is the entries of the agent's map. Its workspace is `$T/work`.
pub fn config(grant: &str) -> String {
    format!("agents:\n  default: {{workspace: $T/work, {grant}}}\n")
}

impl Host {
    pub async fn start(site: &Site, era: Era) -> Self {
        Self::spawn(site, site.command("mcp"), era).open(json!({})).await
    }

    /// One that has a prompt for the person.
    pub async fn prompting(site: &Site, era: Era) -> Self {
        Self::spawn(site, site.command("mcp"), era).open(json!({"elicitation": {}})).await
    }

    pub fn spawn(site: &Site, command: Command, era: Era) -> Self {
        let log = File::options().create(true).append(true).open(site.path("mcp.log")).unwrap();
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (output, unread) = (BufReader::new(output).lines(), VecDeque::new());
        Self { era, capabilities: json!({}), child, input, output, unread, last_id: 0 }
    }

    /// Opens the session, and listens for changes to the tools.
    pub async fn open(mut self, capabilities: Value) -> Self {
        self.capabilities = capabilities.clone();
        if self.era == Era::Handshake {
            let client = json!({"name": "test", "version": "1"});
            let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
            assert_eq!(
                self.request("initialize", params).await["result"]["serverInfo"]["name"],
                "agentsd"
            );
            self.notify("notifications/initialized", json!({})).await;
        } else {
            self.begin(
                "subscriptions/listen",
                json!({"notifications": {"toolsListChanged": true}}),
            )
            .await;
            self.hear("notifications/subscriptions/acknowledged").await;
        }
        self
    }

    pub async fn say(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.say(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()).await;
    }

    pub async fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        if self.era == Era::Stateless {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            meta["io.modelcontextprotocol/clientInfo"] = json!({"name": "test", "version": "1"});
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.say(&request.to_string()).await;
        self.last_id
    }

    pub async fn begin_tool(&mut self, name: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": name, "arguments": arguments})).await
    }

    /// The first message that fits. Every line on the way must be JSON-RPC.
    pub async fn next(&mut self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.unread.iter().position(&fits) {
                return self.unread.remove(place).unwrap();
            }
            let line = within(what, self.output.next_line()).await.unwrap().expect("a line");
            let message: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(message["jsonrpc"], "2.0", "{line}");
            self.unread.push_back(message);
        }
    }

    /// A notification, or a request of the server's.
    pub async fn hear(&mut self, method: &str) -> Value {
        self.next(method, |message| message["method"] == method).await
    }

    pub async fn response(&mut self, id: u64) -> Value {
        self.next("a response", |message| message["id"] == id && message["method"].is_null()).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.response(id).await
    }

    pub async fn tools(&mut self) -> Vec<Value> {
        let mut response = self.request("tools/list", json!({})).await;
        serde_json::from_value(response["result"]["tools"].take()).unwrap()
    }

    pub async fn names(&mut self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    pub async fn result(&mut self, id: u64) -> Value {
        let response = self.response(id).await;
        assert!(response["result"].is_object(), "{response}");
        assert!(response["result"].get("structuredContent").is_none());
        response["result"].clone()
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.begin_tool(name, arguments).await;
        self.result(id).await
    }

    /// The text of a call that succeeds.
    pub async fn ok(&mut self, name: &str, arguments: Value) -> String {
        text_of(&self.call(name, arguments).await, false)
    }

    /// The text of a tool error.
    pub async fn fails(&mut self, name: &str, arguments: Value) -> String {
        text_of(&self.call(name, arguments).await, true)
    }

    /// Closes the input, and gives the exit code.
    pub async fn leave(self) -> Option<i32> {
        let Self { mut child, input, output: _open, .. } = self;
        drop(input);
        within("the server to end", child.wait()).await.unwrap().code()
    }
}

#[track_caller]
pub fn text_of(result: &Value, is_error: bool) -> String {
    assert_eq!(result["isError"] == true, is_error, "{result}");
    let text = result["content"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap();
    assert!(text.len() <= LONGEST_TEXT, "{} bytes", text.len());
    text.into()
}

/// The value in the last `name=value` of a result.
#[track_caller]
pub fn told(text: &str, name: &str) -> String {
    let (_, rest) =
        text.rsplit_once(&format!("{name}=")).unwrap_or_else(|| panic!("no {name}: {text}"));
    rest.trim_start_matches('"').split(|c: char| !c.is_alphanumeric()).next().unwrap().into()
}

/// All of a result but its last line, which is the server's own.
pub fn without_note(text: &str) -> &str {
    &text[..text.rfind("\n[").map_or(0, |end| end + 1)]
}
