//! JSON-RPC, a message to a line.
//!
//! rmcp's own transport leaves a line that it cannot parse unanswered, so a host would wait for ever
//! on a request with half a surrogate pair in it.

use std::io;
use std::os::fd::AsFd;

use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::{KIB, MIB};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage,
    JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::io::stdio_pipes;
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

/// Well past a frame, so that a call that is too large still gets a tool error.
const LONGEST_LINE: usize = 64 * MIB;
const USUAL_LINE: usize = 4 * KIB;
const BUFFER: usize = 64 * KIB;
/// With so many lines unwritten, no more are read.
const UNWRITTEN: usize = 16;
const SERVED: [&str; 5] =
    ["initialize", "server/discover", "subscriptions/listen", "tools/call", "tools/list"];

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;
type Refusal = Box<ServerJsonRpcMessage>;

pub struct Lines {
    input: BufReader<Input>,
    /// Kept here, because `receive` is dropped and called again at any point.
    line: Vec<u8>,
    is_overlong: bool,
    /// Until a request has gone out, no response can be meant for this server.
    has_asked: bool,
    ended: watch::Sender<()>,
    output: mpsc::Sender<Vec<u8>>,
}

impl Lines {
    /// The task ends once this is dropped, and all that it was sent is written.
    pub fn on_standard_streams() -> io::Result<(Self, JoinHandle<()>)> {
        // Node hands its children sockets, which rmcp would read and write on other threads.
        let (input, output): (Input, Output) = if is_socket(io::stdin()) && is_socket(io::stdout())
        {
            (Box::new(socket(io::stdin())?), Box::new(socket(io::stdout())?))
        } else {
            let (input, output) = stdio_pipes();
            (Box::new(input), Box::new(output))
        };
        let (sender, lines) = mpsc::channel(UNWRITTEN);
        let transport = Self {
            input: BufReader::with_capacity(BUFFER, input),
            line: Vec::new(),
            is_overlong: false,
            has_asked: false,
            ended: watch::Sender::new(()),
            output: sender,
        };
        Ok((transport, tokio::spawn(write(lines, output))))
    }

    /// Changes once the host has closed the input.
    pub fn input_ended(&self) -> watch::Receiver<()> {
        self.ended.subscribe()
    }

    async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let room = self.output.reserve().await.ok()?;
            let mut input = (&mut self.input).take((LONGEST_LINE - self.line.len()) as u64);
            input.read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            let goes_on = line.len() == LONGEST_LINE && !line.ends_with(b"\n");
            let parsed = match std::mem::replace(&mut self.is_overlong, goes_on) {
                _ if line.is_empty() => return None,
                true => continue,
                false if goes_on => {
                    let message = format!("a line may have at most {LONGEST_LINE} bytes");
                    Err(refusal(None, ErrorCode::INVALID_REQUEST, message))
                }
                false => parse(&line),
            };
            match parsed {
                Ok(Some(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)))
                    if !self.has_asked => {}
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(refusal) => room.send(encode(&refusal).ok()?),
            }
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        let (output, line) = (self.output.clone(), encode(&message));
        async move { output.send(line?).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.next_message().await;
        if message.is_none() {
            self.ended.send_replace(());
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn write(mut lines: mpsc::Receiver<Vec<u8>>, mut output: Output) {
    while let Some(line) = lines.recv().await {
        if output.write_all(&line).await.is_err() || output.flush().await.is_err() {
            return;
        }
    }
}

fn encode(message: &ServerJsonRpcMessage) -> io::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(USUAL_LINE);
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    Ok(line)
}

/// `None` for a line that needs no answer.
fn parse(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Ok(None);
    }
    // Nearly every line is this, and the general parser would try a dozen other kinds first.
    if let Ok(call) = serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        let request = ClientRequest::CallToolRequest(call.request);
        return Ok(Some(JsonRpcMessage::request(request, call.id)));
    }
    let Head { id, method } = serde_json::from_slice(line).unwrap_or_default();
    let mut json: Json = serde_json::from_slice(line).map_err(|cause| {
        refusal(id.clone(), ErrorCode::PARSE_ERROR, format!("this line is not JSON: {cause}"))
    })?;
    if let Some(Json::Object(params)) = json.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    match (serde_json::from_value(json), method) {
        (Ok(JsonRpcMessage::Request(request)), Some(method))
            if matches!(request.request, ClientRequest::CustomRequest(_)) =>
        {
            Err(if SERVED.contains(&&*method) {
                refusal(id, ErrorCode::INVALID_PARAMS, format!("bad parameters for {method}"))
            } else {
                let message = format!("there is no method {}", quote(&method));
                refusal(id, ErrorCode::METHOD_NOT_FOUND, message)
            })
        }
        (Ok(message), _) => Ok(Some(message)),
        (Err(_), Some(_)) if id.is_none() => Ok(None),
        (Err(_), _) => {
            Err(refusal(id, ErrorCode::INVALID_REQUEST, "this is no JSON-RPC message".into()))
        }
    }
}

/// What can be told of a line whose other parts are at fault.
#[derive(Default, Deserialize)]
struct Head {
    id: Option<RequestId>,
    method: Option<String>,
}

fn refusal(id: Option<RequestId>, code: ErrorCode, message: String) -> Refusal {
    Box::new(JsonRpcMessage::error(ErrorData::new(code, message, None), id))
}

fn is_socket(stream: impl AsFd) -> bool {
    rustix::net::sockopt::socket_type(stream).is_ok()
}

fn socket(stream: impl AsFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
