//! One console's `input.follow`. It is sent the difference between what waits and what it has been
//! told, so a slow one costs no memory, and after a crash it is told nothing twice.

use std::collections::BTreeSet;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::input::{Follow, Question};
use agentsd_runtime::{Error, Result};
use tokio::time::sleep_until;

use crate::desk::{Desk, QUESTIONS, State};

/// Longer than any key.
const ID_BYTES: usize = 64;

struct Follower {
    told: BTreeSet<String>,
    /// Those of `told` that an earlier process had, and this one has not been sent yet.
    awaited: BTreeSet<String>,
}

pub async fn follow(desk: &Desk, known: Vec<String>, call: &mut Call<Follow>) -> Result<()> {
    if known.len() > 2 * QUESTIONS || known.iter().any(|id| id.len() > ID_BYTES) {
        return Err(Error::invalid("`known` takes only ids that were sent, and have not ended"));
    }
    let told = call.cursor()?.unwrap_or_else(|| BTreeSet::from_iter(known));
    let mut follower = Follower { awaited: told.clone(), told };
    let mut state = desk.watch();
    loop {
        let (news, settled_at) = {
            let state = state.borrow_and_update();
            (follower.next(&state), state.settled_at)
        };
        match news {
            Some(question) => call.send(question, &follower.told).await?,
            None => tokio::select! {
                _ = state.changed() => {}
                () = sleep_until(settled_at), if !follower.awaited.is_empty() => {}
            },
        }
    }
}

impl Follower {
    fn next(&mut self, state: &State) -> Option<Question> {
        let questions = || state.waiting.iter().map(|waiter| &waiter.question);
        let open: BTreeSet<_> = questions().map(|question| &question.id).collect();
        self.awaited.retain(|id| !open.contains(id) && !state.is_settled());

        let has_ended = |id: &String| !open.contains(id) && !self.awaited.contains(id);
        if let Some(id) = self.told.extract_if(.., has_ended).next() {
            let how = if state.answered.by(&id).is_some() { "answered" } else { "withdrawn" };
            return Some(Question { id, ended: Some(how.to_owned()), ..Question::default() });
        }
        let question = questions().find(|question| !self.told.contains(&question.id))?;
        self.told.insert(question.id.clone());
        Some(question.clone())
    }
}
