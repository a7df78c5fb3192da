//! What a driver's catalog says of one call, given its arguments.

use std::sync::Arc;

use agentsd_runtime::Result;
use agentsd_runtime::wire::{Payload, ResultSize};

use super::Catalog;
use super::handles::Handle;
use super::lanes::Seat;

#[derive(Default)]
pub struct Traits {
    from: Option<Arc<Catalog>>,
    pub repeatable: bool,
    pub long: bool,
    pub paced_upload: bool,
    pub expects_upload: bool,
    pub small_items: bool,
    pub size: Option<ResultSize>,
    /// The key under which its items announce handles that stay with their process.
    pub opens: Option<Box<str>>,
    pub handle: Option<Handle>,
}

impl Traits {
    /// The error is the call's answer, if this catalog is that of the process that is to get it.
    pub fn of(
        name: &str,
        args: &Payload,
        by_operator: bool,
        catalog: &Arc<Catalog>,
    ) -> Result<Self> {
        let spec = catalog.get(name).ok_or_else(|| catalog.unknown(name))?;
        // The bus could not tell, if the call came before this version's hello.
        spec.admit(by_operator)?;
        let repeatable = spec.is_repeatable(args);
        Ok(Self {
            from: Some(catalog.clone()),
            repeatable,
            long: spec.is_long(args),
            paced_upload: spec.paced_upload,
            expects_upload: spec.expects_upload(args),
            small_items: spec.small_items,
            size: spec.result_size,
            // A repeatable call leaves at a drain, so its handles are always the serving process's.
            opens: spec.opens.as_deref().filter(|_| !repeatable).map(Box::from),
            handle: spec.handle.as_deref().and_then(|argument| Handle::under(argument, args)),
        })
    }

    pub fn is_from(&self, catalog: &Arc<Catalog>) -> bool {
        self.from.as_ref().is_some_and(|from| Arc::ptr_eq(from, catalog))
    }

    pub fn seat(&self) -> Seat {
        Seat { short: !self.long, large: self.size == Some(ResultSize::Large) }
    }
}
