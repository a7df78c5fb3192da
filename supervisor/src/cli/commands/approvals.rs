//! `agentsd approvals`

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::sys::{self, Approval};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Code, Error, Result, clock};
use rmpv::Value;

use crate::cli::context::{Context, query};
use crate::cli::failure::Outcome;
use crate::cli::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARNING, paint};
use crate::cli::{human, json, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each call that waits, with its arguments in full. This is the default
    List {
        /// Go on with new ones, and the end of each
        #[arg(long, short)]
        follow: bool,
    },
    /// Let one call run, once
    Allow { id: String },
    /// End one call in `denied`
    Deny { id: String },
}

pub async fn run(Args { action, json }: Args, context: &Context) -> Outcome {
    let client = context.operator().await?;
    let (verdict, answer) = match action.unwrap_or(Action::List { follow: false }) {
        Action::List { follow } => return list(&client, follow, json).await,
        Action::Allow { id } => (paint(GOOD, "allowed"), query(&client, sys::Allow { id }).await?),
        Action::Deny { id } => (paint(BAD, "denied"), query(&client, sys::Deny { id }).await?),
    };
    if json {
        return output::print_json(&json::from_payload(&answer));
    }
    let sys::Decided { what, behind } = answer.decode()?;
    let behind = if behind { "; it runs after an earlier call that still waits" } else { "" };
    output::print(&format!("{verdict} {}{behind}", paint(PLAIN, &what)))
}

async fn list(client: &Client, follow: bool, json: bool) -> Outcome {
    let mut approvals = client.open(sys::Approvals { follow: Some(follow) }).await?;
    let mut is_empty = true;
    while let Some(approval) = approvals.next().await? {
        let Some(approval) = in_full(client, approval).await? else { continue };
        is_empty = false;
        if json {
            let line = faithful(&json::decode(&Payload::of(&approval)));
            output::print_bytes(format!("{line}\n").as_bytes())?;
        } else {
            output::print(&render(&approval, clock::now()))?;
        }
    }
    if is_empty && !json { output::print("no call waits for approval") } else { Ok(()) }
}

/// With the arguments that were too large for an item. `None` if it has ended meanwhile.
pub(super) async fn in_full(client: &Client, approval: Approval) -> Result<Option<Approval>> {
    if approval.args.is_some() || approval.ended.is_some() {
        return Ok(Some(approval));
    }
    match client.call(sys::ShowApproval { id: approval.id }).await {
        Err(Error { code: Code::NotFound, .. }) => Ok(None),
        shown => shown.map(Some),
    }
}

/// The name and the value of each, as JSON that hides nothing.
pub(super) fn arguments(approval: &Approval) -> impl Iterator<Item = (String, String)> {
    let entries = approval.args.iter().filter_map(|args| args.0.as_map()).flatten();
    entries.map(|(name, value)| (key(name), faithful(value)))
}

pub(super) fn upload_in_words(approval: &Approval) -> Option<String> {
    let upload = approval.upload.as_ref()?;
    let more = if upload.complete { "" } else { " so far, and whatever follows" };
    Some(format!("and an upload, which is not shown: {}{more}", human::size(upload.bytes)))
}

/// Only a heading starts at the margin, and each argument is one line.
fn render(approval: &Approval, now: f64) -> String {
    let Approval { id, agent, call, since, ended, .. } = approval;
    let id = paint(WARNING, id);
    if let Some(outcome) = ended {
        return format!("{id}  ended: {}", paint(PLAIN, outcome));
    }
    let waited = paint(FAINT, &format!("waiting {}", human::age(now - since)));
    let mut lines =
        vec![format!("{id}  {}  {}  {waited}", paint(STRONG, agent), paint(STRONG, call))];
    lines.extend(arguments(approval).map(|(name, value)| format!("    {name}: {value}")));
    lines.extend(upload_in_words(approval).map(|words| format!("    {}", paint(WARNING, &words))));
    lines.join("\n")
}

/// JSON on one line that hides nothing: a repeated key is there twice, and a character that does
/// not show is escaped.
fn faithful(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(faithful).collect::<Vec<_>>().join(","))
        }
        Value::Map(entries) => {
            let entries = entries.iter().map(|(k, v)| format!("{}:{}", key(k), faithful(v)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
        }
        scalar => json::escape(&json::from_msgpack(scalar).to_string(), shows),
    }
}

fn key(key: &Value) -> String {
    faithful(&json::key(key).into())
}

fn shows(character: &str) -> bool {
    // After a letter, Rust escapes only what has no glyph, and leaves accents and vowel signs.
    matches!(character.as_bytes(), [b' '..=b'~'])
        || format!("a{character}").escape_debug().count() == 2
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::Any;

    use super::*;
    use crate::cli::style::unpainted;

    #[test]
    fn arguments_can_neither_hide_nor_pass_for_another_entry() {
        let twice = vec![("a".into(), 1.into()), (Value::Binary("a".into()), 2.into())];
        let args = vec![
            ("path".into(), "é界\n1f  other  fs.read\x1b[2K\u{9b}\u{202e}\u{200f}\u{e0041}".into()),
            ("path".into(), Value::Binary(vec![0xff])),
            ("x\r".into(), Value::Array(vec![Value::Map(twice)])),
        ];
        let approval = Approval {
            id: "1e".into(),
            agent: "coder".into(),
            call: "fs.write".into(),
            tag: None,
            since: 1.0,
            args: Some(Any(Value::Map(args))),
            upload: Some(sys::ApprovalUpload { bytes: 3 << 20, complete: false }),
            ..Approval::default()
        };
        let expected = r#"1e  coder  fs.write  waiting 4s
    "path": "é界\n1f  other  fs.read\u001b[2K\u009b\u202e\u200f\udb40\udc41"
    "path": {"base64":"/w=="}
    "x\r": [{"a":1,"a":2}]
    and an upload, which is not shown: 3.0 MiB so far, and whatever follows"#;
        assert_eq!(unpainted(&render(&approval, 5.0)), expected);
    }
}
