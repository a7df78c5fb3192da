//! Following a call for one turn, in the manner of its tool.

mod commands;
mod files;
mod web;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, Reply};
pub use commands::still_running;
pub use files::usual_read_length;

use super::job::Job;
use super::shelf::Shelf;
use super::show::{Answer, PAGE};
use super::tools::{Catalog, Extra, Manner};
use super::turn::Turn;
use crate::cli::json;

/// Each may be a few megabytes, and a message of 10 MiB closes some hosts.
const MOST_MEDIA: usize = 2;

pub struct Surroundings<'a> {
    pub client: &'a Client,
    pub catalog: &'a Catalog,
    /// By pid: how much of each output has been shown.
    pub shown: &'a Shelf<[u64; 2]>,
    /// The argument of that name.
    pub base64: bool,
}

pub async fn follow(
    job: &mut Job,
    turn: &mut Turn<'_>,
    around: &Surroundings<'_>,
) -> Result<Answer> {
    let answer = match job.tool.manner {
        Manner::Plain | Manner::Feed | Manner::Capture => Some(gather(job, turn).await?),
        Manner::Read => files::read(job, turn, around).await?,
        Manner::View => job.result(turn).await?.map(files::excerpt),
        Manner::List => job.result(turn).await?.map(files::listing),
        Manner::Glob => files::glob(job, turn, around).await?,
        Manner::Grep => files::grep(job, turn, around).await?,
        Manner::Run => Some(commands::run(job, turn, around).await?),
        Manner::Wait => Some(commands::wait(job, turn, around).await?),
        Manner::Output => Some(commands::output(job, turn).await?),
        Manner::Request => match job.result(turn).await? {
            Some(response) => Some(web::response(response).await),
            None => None,
        },
    };
    Ok(answer.unwrap_or_else(|| Answer::default().going_on()))
}

/// The items and then the result, each by its shape.
async fn gather(job: &mut Job, turn: &mut Turn<'_>) -> Result<Answer> {
    let mut answer = Answer::default();
    let can_pause = job.tool.offers(Extra::Handle);
    while let Some(reply) = turn.wait(job.next()).await {
        let is_blank = answer.text.is_empty() && answer.media.is_empty();
        match reply {
            Reply::Item(item) => {
                let item = json::decode(&item);
                // A watch that says it is ready has no news yet.
                if job.tool.manner == Manner::Feed && item["kind"].as_str() != Some("ready") {
                    turn.hasten();
                }
                answer.value(item).await;
                turn.mention(&answer.text);
                if answer.text.len() >= PAGE / 2 && can_pause || answer.media.len() >= MOST_MEDIA {
                    break;
                }
                if answer.text.len() >= PAGE {
                    return Ok(answer.noting("Cancelled here, since no more fits; ask for less"));
                }
            }
            Reply::Answer(Ok(result)) if result.entries().next().is_none() && result.is_map() => {
                return Ok(if is_blank { Answer::text("ok") } else { answer.noting("Ended") });
            }
            Reply::Answer(Ok(result)) => {
                answer.value(json::decode(&result)).await;
                return Ok(answer);
            }
            Reply::Answer(Err(error)) if is_blank => return Err(error),
            Reply::Answer(Err(error)) => return Ok(answer.failing(&error, Some(&job.tool))),
        }
    }
    if can_pause || answer.text.is_empty() && answer.media.is_empty() {
        return Ok(answer.going_on());
    }
    Ok(answer.noting("Cancelled here, before its end"))
}
