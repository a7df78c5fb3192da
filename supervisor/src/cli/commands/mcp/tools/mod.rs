//! The tools that `sys.info` amounts to.

mod arguments;
mod guide;
mod plain;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use agentsd_runtime::syscalls::sys::{self, AgentInfo};
use agentsd_runtime::syscalls::{Syscall, family_of, proc};
use agentsd_runtime::text::clip;
use agentsd_runtime::wire::{CallSpec, ResultSize};
pub use arguments::{Arguments, Extra};
use guide::Guide;
pub use guide::Manner;
use rmcp::model::ToolAnnotations;
use sha2::{Digest, Sha256};

use crate::cli::schema::Type;

/// Models take names of 64 characters, and hosts put `mcp__agentsd__` first.
const LONGEST_NAME: usize = 48;
const LONGEST_DESCRIPTION: usize = 1000;

#[derive(Default)]
pub struct Catalog {
    pub info: AgentInfo,
    /// Those of drivers that are out of service too: the daemon says best why such a call fails.
    tools: BTreeMap<String, Arc<Tool>>,
}

pub struct Tool {
    pub name: String,
    pub spec: CallSpec,
    pub manner: Manner,
    pub is_granted: bool,
    /// Whether each call needs the operator's approval.
    pub asks: bool,
    /// Whether it is `proc.run`, and `proc.wait` can take over from it.
    keeps_command: bool,
    guide: Guide,
    parameters: Vec<arguments::Parameter>,
    extras: Vec<Extra>,
}

impl Catalog {
    pub fn new(info: AgentInfo) -> Self {
        let mut catalog = Self { info, tools: BTreeMap::new() };
        for spec in &catalog.info.calls {
            let name = name_of(&spec.name, |name| catalog.tools.contains_key(name));
            if let Some(tool) = Tool::new(name.clone(), spec.clone(), &catalog) {
                catalog.tools.insert(name, Arc::new(tool));
            }
        }
        catalog
    }

    pub fn get(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.get(name).cloned()
    }

    /// What a name such as `fs_delete` would stand for, so that the daemon can say why it is no tool.
    pub fn unlisted(&self, name: &str) -> Option<Arc<Tool>> {
        let call = name.replacen('_', ".", 1);
        let is_withheld = self.grants(&call) || name.contains('.');
        let spec = Some(CallSpec::named(&call)).filter(|_| !is_withheld)?;
        Tool::new(name.to_owned(), spec, self).map(Arc::new)
    }

    pub fn list(&self) -> Vec<rmcp::model::Tool> {
        let works =
            |tool: &&Arc<Tool>| !self.info.out_of_service.contains_key(family_of(&tool.spec.name));
        self.tools.values().filter(works).map(|tool| tool.definition(self.workspace())).collect()
    }

    pub fn workspace(&self) -> Option<&Path> {
        self.info.workspace.as_deref()
    }

    /// Whether `call` can be made with nobody's leave.
    pub fn allows(&self, call: &str) -> bool {
        self.grants(call) && !self.info.ask.iter().any(|asked| asked == call)
    }

    fn grants(&self, call: &str) -> bool {
        self.info.calls.iter().any(|spec| spec.name == call)
    }
}

impl Tool {
    /// `None` for a call that is not for a model.
    fn new(name: String, spec: CallSpec, catalog: &Catalog) -> Option<Self> {
        let guide = Guide::of(&spec.name).filter(|_| family_of(&spec.name) != sys::FAMILY)?;
        let parameters = arguments::parameters(&spec, &guide);
        let takes_bytes = parameters.iter().any(|it| it.types.contains(&Type::Bytes));
        if spec.paced_upload && !takes_bytes {
            return None;
        }
        let asks = catalog.info.ask.contains(&spec.name);
        let manner = match guide.manner {
            // These make further calls, or make theirs anew, and each would be asked about.
            Manner::Wait | Manner::Output if asks => Manner::Feed,
            manner => manner,
        };
        let keeps_command = manner == Manner::Run
            && spec.arguments().any(|(name, _)| name == "keep")
            && catalog.allows(proc::Wait::NAME);
        let stays_open = match manner {
            Manner::Feed => true,
            Manner::Plain => spec.long,
            Manner::Run => !keeps_command,
            _ => false,
        };
        let may_overflow = matches!(manner, Manner::Plain | Manner::Request)
            && spec.result_size != Some(ResultSize::Small);
        let extras = [
            (Extra::Base64, takes_bytes || manner == Manner::Read),
            (
                Extra::Wait,
                stays_open || matches!(manner, Manner::Run | Manner::Wait | Manner::Output),
            ),
            (Extra::Handle, stays_open || asks || may_overflow),
            (Extra::Cancel, stays_open || asks),
        ];
        // With no schema, any name may be the call's own.
        let is_free = |extra: Extra| {
            spec.schema.is_some() && parameters.iter().all(|it| it.name != extra.name())
        };
        let extras = extras.into_iter().filter(|&(extra, is_of_use)| is_of_use && is_free(extra));
        let extras = extras.map(|(extra, _)| extra).collect();
        let is_granted = catalog.grants(&spec.name);
        Some(Self {
            name,
            spec,
            manner,
            is_granted,
            asks,
            keeps_command,
            guide,
            parameters,
            extras,
        })
    }

    pub fn offers(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    fn definition(&self, workspace: Option<&Path>) -> rmcp::model::Tool {
        let Self { name, spec, guide, .. } = self;
        let words = guide.words.or(spec.summary.as_deref()).unwrap_or(&spec.name);
        let mut description = clip(words, LONGEST_DESCRIPTION).into_owned();
        if let Some(folder) =
            workspace.filter(|_| matches!(self.manner, Manner::List | Manner::Run))
        {
            description += &format!(" The workspace is {}.", folder.display());
        }
        if self.asks {
            description += " The person must approve each call.";
        }
        // What a plugin has not said of itself is left to the host's own caution.
        let has_hints = guide.is_built_in || spec.read_only || spec.destructive || spec.open_world;
        let mut hints = ToolAnnotations::new().read_only(spec.read_only);
        if has_hints {
            hints = hints.destructive(spec.destructive).open_world(spec.open_world);
        }
        rmcp::model::Tool::new(name.clone(), description, self.input_schema()).annotate(hints)
    }
}

/// Such as `fs_read`. One that is too long or taken ends in a hash of the call's name.
fn name_of(call: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = call.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() > LONGEST_NAME || is_taken(&name) {
        let hash = hex::encode(&Sha256::digest(call)[..4]);
        name.truncate(LONGEST_NAME - hash.len() - 1);
        name = format!("{name}_{hash}");
    }
    name
}
