//! Assertions that many tests share.

use std::fmt::Debug;
use std::io::Write;

use agentsd_runtime::{Code, Result};

/// Set by `tests/run` where it has installed all that the tests need.
const NO_SKIPS: &str = "AGENTSD_TESTS_NO_SKIPS";

/// The message of a call that must have ended in `code`.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, code: Code) -> String {
    match result {
        Err(error) if error.code == code => error.message,
        other => panic!("expected `{code}`, and got {:.2000}", format!("{other:?}")),
    }
}

#[track_caller]
pub fn mentions(text: impl AsRef<str>, phrases: &[&str]) {
    let text = text.as_ref();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}

/// Says that a part cannot run on this machine. The test should return afterwards.
#[track_caller]
pub fn skip(what: &str, cure: &str) {
    assert!(std::env::var_os(NO_SKIPS).is_none(), "cannot test {what}; {cure}");
    // Not `eprintln!`, which the harness hides for a test that passes.
    let _ = std::io::stderr().write_all(format!("SKIPPED: {what}; {cure}\n").as_bytes());
}
