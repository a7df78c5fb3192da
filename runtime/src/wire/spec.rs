//! All that the supervisor knows of a call. It learns this from the driver's `hello`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OPERATOR, Payload};
use crate::syscalls::{family_of, sys};
use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CallSpec {
    /// The full name, such as `fs.read`.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Whether the call is sent again after its driver's crash.
    pub repeatable: bool,
    /// The arguments with which it is repeatable, if not with all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeatable_if: Option<Condition>,
    /// Whether the call streams or waits by nature, and so has no default deadline.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub long: bool,
    /// The arguments with which it is long, if not with all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_if: Option<Condition>,
    /// Whether the driver grants credit for the items that the caller uploads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paced_upload: bool,
    /// The arguments with which it waits for such an upload, if not with all that make it long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload_if: Option<Condition>,
    /// How much the call answers, where that is known beforehand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_size: Option<ResultSize>,
    /// Whether it streams many items of a line or so each, and so gets a wider window.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub small_items: bool,
    /// Whether the call only ends work, and so passes while its agent is past `calls_per_second`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stops: bool,
    /// Whether it keeps its place among its session's other such calls to this driver, even while
    /// one of them waits for approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_order: bool,
    /// Whether it is the operator's alone. No pattern grants it to an agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_operator: bool,
    /// Whether it changes nothing. This and the next two are hints for an MCP host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Whether it may overwrite or remove something, and not only add.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub destructive: bool,
    /// Whether it may reach beyond the machine.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open_world: bool,
    /// The argument that the audit log records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The key under which the call's items announce a handle. It lasts as long as the call does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens: Option<String>,
    /// The argument that is such a handle. The call goes to the process that announced it, even
    /// one that has been replaced since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// The JSON Schema of the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<serde_json::Value>,
}

/// A test of a call's arguments. One that is nil or false counts as left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Condition {
    pub with: Vec<String>,
    pub without: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultSize {
    /// A few hundred bytes. The call passes even while its agent has answers unread.
    Small,
    /// Up to a whole frame, and soon. An agent gets only a few such calls at a time.
    Large,
    /// A size that a later version names.
    #[serde(other)]
    Unknown,
}

impl CallSpec {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn is_repeatable(&self, args: &Payload) -> bool {
        self.repeatable || self.repeatable_if.as_ref().is_some_and(|test| test.holds(args))
    }

    pub fn is_long(&self, args: &Payload) -> bool {
        self.long || self.long_if.as_ref().is_some_and(|test| test.holds(args))
    }

    pub fn needs_operator(call: &str) -> Error {
        Error::denied(format!(
            "{call} needs the token of `{OPERATOR}`, in state/tokens/{OPERATOR}; on the command \
             line, that is `--agent {OPERATOR}`"
        ))
    }

    /// Keeps a driver's calls for the operator and those for agents apart. `sys` has its own rules.
    pub fn admit(&self, by_operator: bool) -> Result<()> {
        let call = &self.name;
        match (self.for_operator, by_operator) {
            (true, false) => Err(Self::needs_operator(call)),
            (false, true) if family_of(call) != sys::FAMILY => Err(Error::denied(format!(
                "`{OPERATOR}` makes only sys.* calls and those marked as the operator's; make \
                 {call} as an agent"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the call cannot end well without its caller's `end`.
    pub fn expects_upload(&self, args: &Payload) -> bool {
        let is_asked = self.upload_if.as_ref().is_none_or(|test| test.holds(args));
        self.paced_upload && self.is_long(args) && is_asked
    }

    /// The names and schemas of the arguments, in the order of the table.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &serde_json::Value)> {
        let properties = self.schema.as_ref().and_then(|schema| schema["properties"].as_object());
        properties.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
    }
}

impl Condition {
    pub fn new(with: &[&str], without: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        Self { with: owned(with), without: owned(without) }
    }

    fn holds(&self, args: &Payload) -> bool {
        const NIL: u8 = rmp::Marker::Null.to_u8();
        const FALSE: u8 = rmp::Marker::False.to_u8();
        let given = |name: &String| !matches!(args.get(name), None | Some([NIL | FALSE]));
        self.with.iter().all(given) && !self.without.iter().any(given)
    }
}
