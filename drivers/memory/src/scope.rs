//! Whose keys a call is about.

use std::fmt;

use agentsd_runtime::{Error, Grant, Result, text};

/// An agent's own scope and a shared one are apart even when they have the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Own(String),
    Shared(String),
    /// What a candidate has staged. No call names it.
    Candidate(String),
}

impl Scope {
    pub fn resolve(asked: Option<String>, agent: &str, grant: &Grant) -> Result<Self> {
        let own = grant.owner(agent);
        let Some(name) = asked else { return Ok(Self::Own(own.to_owned())) };
        if grant.scopes.contains(&name) {
            return Ok(Self::Shared(name));
        }
        let hint = match text::nearest(&name, grant.scopes.iter().map(String::as_str)) {
            Some(granted) => format!("did you mean `{granted}`?"),
            None => "leave `scope` out for the agent's own.".to_owned(),
        };
        Err(Error::denied(format!(
            "agent `{agent}` may not use the shared scope {}; {hint} To allow it, add \
             `scopes: [{}]` under `agents.{agent}` in the configuration",
            text::quote(&name),
            text::clip(&name, 128),
        )))
    }

    /// Its kind, as a letter, and its name. Both are stored.
    pub fn parts(&self) -> (u8, &str) {
        match self {
            Self::Own(agent) => (b'a', agent),
            Self::Shared(name) => (b's', name),
            Self::Candidate(id) => (b'c', id),
        }
    }

    pub fn from_parts(kind: u8, name: &str) -> Option<Self> {
        let kinds = [Self::Own, Self::Shared, Self::Candidate];
        kinds.into_iter().map(|of| of(name.into())).find(|scope| scope.parts().0 == kind)
    }

    /// Whether its keys are the driver's own: not searched, and leaving no version behind.
    pub fn holds_records(&self) -> bool {
        matches!(self, Self::Candidate(_))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(agent) => write!(f, "the own scope of agent `{agent}`"),
            Self::Shared(name) => write!(f, "the shared scope `{name}`"),
            Self::Candidate(id) => write!(f, "the candidate `{id}`"),
        }
    }
}
