//! `agentsd console`: the person's side of `display`, `input` and `ask`.
//!
//! [`link`] turns the daemon's streams into news. [`plain`] prints that as lines. On a terminal,
//! [`state`] takes the news and the keys and does no I/O, [`view`] draws it, and [`screen`] turns the
//! loop.

mod content;
mod link;
mod plain;
mod request;
mod rows;
mod screen;
mod state;
mod terminal;
mod theme;
mod view;

use std::io::{IsTerminal, stdin, stdout};

use link::Link;

use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print plain lines, as when the output is no terminal
    #[arg(long)]
    plain: bool,
    /// Print plain lines, and answer this agent's questions with the lines of standard input
    #[arg(long, value_name = "AGENT")]
    answer: Option<String>,
}

pub async fn run(Args { plain, answer }: Args, context: &Context) -> Outcome {
    let has_screen = output::is_screen(&stdout()) && stdin().is_terminal();
    let (link, news) = Link::connect(context).await?;
    let front = async {
        if has_screen && !plain && answer.is_none() {
            screen::run(&link, news).await
        } else {
            plain::run(&link, news, answer).await
        }
    };
    tokio::select! {
        outcome = front => outcome,
        never = link.follow(context) => match never {},
    }
}
