//! A call that waits for approval, cut down to what a person can read.

use agentsd_runtime::syscalls::sys::Approval;
use agentsd_runtime::text::clip;
use agentsd_runtime::wire::limits::KIB;

use crate::cli::commands::approvals;
use crate::cli::human;

const ARGUMENT_BYTES: usize = 16 * KIB;
const ARGUMENTS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: String,
    pub agent: String,
    pub call: String,
    /// Names and values, the shortest first, so that a path is not buried under contents.
    pub arguments: Vec<(String, String)>,
    /// What the approval covers and the arguments do not show.
    pub warnings: Vec<String>,
}

impl From<Approval> for Request {
    fn from(approval: Approval) -> Self {
        let size = |(name, value): &(String, String)| name.len() + value.len();
        let mut all: Vec<_> = approvals::arguments(&approval).collect();
        all.sort_by_key(size);
        let cut = |text: &str| clip(text, ARGUMENT_BYTES).into_owned();
        let shown = all.iter().take(ARGUMENTS).map(|(name, value)| (cut(name), cut(value)));
        let arguments: Vec<_> = shown.collect();
        let mut warnings = Vec::from_iter(approvals::upload_in_words(&approval));
        if arguments != all {
            let whole = human::size(all.iter().map(size).sum::<usize>() as u64);
            warnings.push(format!("this is not all: `agentsd approvals` shows the whole {whole}"));
        }
        let Approval { id, agent, call, .. } = approval;
        Self { id, agent, call, arguments, warnings }
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::Any;
    use rmpv::Value;

    use super::*;

    #[test]
    fn contents_bury_no_path_and_are_never_cut_in_silence() {
        for (size, is_cut) in [(ARGUMENT_BYTES / 2, false), (ARGUMENT_BYTES * 2, true)] {
            let args = vec![("data".into(), "x".repeat(size).into()), ("path".into(), "a".into())];
            let args = Some(Any(Value::Map(args)));
            let request = Request::from(Approval { args, ..Approval::default() });
            assert_eq!(request.arguments[0], (r#""path""#.into(), r#""a""#.into()));
            assert_eq!(request.arguments[1].1.ends_with('…'), is_cut);
            assert_eq!(request.warnings.len(), usize::from(is_cut));
        }
    }
}
