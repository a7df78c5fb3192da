//! An HTTP response, with its body in the encoding that it names.

use agentsd_runtime::syscalls::network::Response;
use agentsd_runtime::wire::limits::KIB;
use encoding_rs::Encoding;

use crate::cli::commands::mcp::show::Answer;
use crate::cli::commands::mcp::show::bytes::is_picture;

/// A page must name its encoding within so many bytes.
const PROLOGUE: usize = KIB;

pub async fn response(Response { status, headers, body, url }: Response) -> Answer {
    let mut answer = Answer::text(format!("HTTP {status} {url}\n"));
    headers.iter().for_each(|(name, value)| answer.text += &format!("{name}: {value}\n"));
    answer.text.push('\n');
    let kind = headers.get("content-type").map_or("", String::as_str);
    let in_the_page = || {
        let prologue = String::from_utf8_lossy(&body[..body.len().min(PROLOGUE)]);
        // A page that can be read this far is not UTF-16, whatever it says.
        charset(&prologue).filter(|_| kind.contains("html")).map(Encoding::output_encoding)
    };
    let encoding = charset(kind).or_else(in_the_page);
    match encoding.filter(|_| !is_picture(&body)) {
        Some(encoding) => answer.text += &encoding.decode(&body).0,
        None => answer.bytes("", body.0).await,
    }
    answer
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let label = text.split_once("charset")?.1.trim_start().strip_prefix('=')?;
    let label =
        label.trim_start_matches([' ', '"', '\'']).split([';', ' ', '"', '\'', '>', '/']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}
