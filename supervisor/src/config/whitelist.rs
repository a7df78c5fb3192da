//! Whether an agent may make a call.

/// Patterns of call names, in which one `*` stands for any text. What no pattern names is denied.
///
/// This speaks only for the drivers' calls: `sys.*` goes by who calls, whatever `*` matches here.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whitelist {
    allow: Vec<Pattern>,
    ask: Vec<Pattern>,
    deny: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allowed,
    Asked,
    Denied { pattern: String },
    NotListed,
}

impl Whitelist {
    pub fn new<S: AsRef<str>>(allow: &[S], ask: &[S], deny: &[S]) -> Self {
        let patterns = |texts: &[S]| texts.iter().map(|text| Pattern::new(text.as_ref())).collect();
        Self { allow: patterns(allow), ask: patterns(ask), deny: patterns(deny) }
    }

    /// `deny` beats `ask` beats `allow`. Allocates only to deny.
    pub fn decide(&self, call: &str) -> Decision {
        match self.deny.iter().find(|pattern| pattern.matches(call)) {
            Some(pattern) => Decision::Denied { pattern: pattern.text.clone() },
            None if self.ask.iter().any(|pattern| pattern.matches(call)) => Decision::Asked,
            None if self.allow.iter().any(|pattern| pattern.matches(call)) => Decision::Allowed,
            None => Decision::NotListed,
        }
    }

    pub fn allow(&self) -> impl Iterator<Item = &str> {
        self.allow.iter().map(|pattern| pattern.text.as_str())
    }

    pub fn ask(&self) -> impl Iterator<Item = &str> {
        self.ask.iter().map(|pattern| pattern.text.as_str())
    }

    pub fn deny(&self) -> impl Iterator<Item = &str> {
        self.deny.iter().map(|pattern| pattern.text.as_str())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pattern {
    text: String,
    star: Option<usize>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), star: text.find('*') }
    }

    pub fn matches(&self, call: &str) -> bool {
        let Some(star) = self.star else { return call == self.text };
        let (before, after) = (&self.text[..star], &self.text[star + 1..]);
        call.strip_prefix(before).is_some_and(|rest| rest.ends_with(after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deny_beats_ask_beats_allow_and_the_rest_is_not_listed() {
        let whitelist = Whitelist::new(
            &["fs.*", "*.list", "timer.now"],
            &["*.delete", "fs.write"],
            &["fs.de*"],
        );
        for (call, expected) in [
            ("fs.read", Decision::Allowed),
            ("memory.list", Decision::Allowed),
            ("timer.now", Decision::Allowed),
            ("fs.delete", Decision::Denied { pattern: "fs.de*".to_owned() }),
            ("fs.write", Decision::Asked),
            ("memory.delete", Decision::Asked),
            ("fsx.read", Decision::NotListed),
            ("timer.now2", Decision::NotListed),
            ("", Decision::NotListed),
        ] {
            assert_eq!(whitelist.decide(call), expected, "{call}");
        }
    }
}
