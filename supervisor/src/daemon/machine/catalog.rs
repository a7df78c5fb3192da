//! What a driver said in its `hello`, checked.

use agentsd_runtime::wire::{CallSpec, DriverHello, PROTOCOL, Payload};
use agentsd_runtime::{Error, text};
use rustc_hash::FxHashMap;

const LONGEST_CALL_NAME: usize = 128;

#[derive(Debug)]
pub struct Catalog {
    pub hello: DriverHello,
    by_name: FxHashMap<String, usize>,
}

impl Catalog {
    /// The error says, of the driver, what is wrong with it.
    pub fn read(driver: &str, hello: &Payload) -> Result<Self, String> {
        #[derive(serde::Deserialize)]
        struct Protocol {
            protocol: u64,
        }

        // Another protocol's hello may have another shape, so its number is looked at first.
        let unreadable = |error: Error| format!("sent a bad hello: {}", error.message);
        let Protocol { protocol } = hello.decode().map_err(unreadable)?;
        if protocol != u64::from(PROTOCOL) {
            return Err(format!("speaks protocol {protocol}, and this daemon speaks {PROTOCOL}"));
        }
        let hello: DriverHello = hello.decode().map_err(unreadable)?;
        if hello.name != driver {
            return Err(format!("says that it is {}, not `{driver}`", text::quote(&hello.name)));
        }
        let mut by_name = FxHashMap::default();
        for (index, CallSpec { name, .. }) in hello.calls.iter().enumerate() {
            let quoted = text::quote(name);
            let own = name.strip_prefix(driver).and_then(|rest| rest.strip_prefix('.'));
            let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            if !own.is_some_and(|own| !own.is_empty() && own.chars().all(plain))
                || name.len() > LONGEST_CALL_NAME
            {
                return Err(format!(
                    "offers the call {quoted}, whose name must be `{driver}.` and then letters, \
                     digits, `_`, `-` or `.`"
                ));
            }
            if by_name.insert(name.clone(), index).is_some() {
                return Err(format!("offers the call {quoted} twice"));
            }
        }
        Ok(Self { hello, by_name })
    }

    pub fn get(&self, call: &str) -> Option<&CallSpec> {
        self.by_name.get(call).map(|&index| &self.hello.calls[index])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.hello.calls.iter().map(|spec| spec.name.as_str())
    }

    pub fn unknown(&self, call: &str) -> Error {
        let hint = text::suggest(call, self.names());
        Error::unknown_call(format!("there is no call {}; {hint}", text::quote(call)))
    }
}
