//! From a call's name and encoded arguments to its typed handler, and back.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rustc_hash::FxHashMap;

use super::call::{Call, Receipt, Untyped};
use crate::syscalls::Syscall;
use crate::wire::limits::{CLIENT_FRAME, FrameLimits};
use crate::wire::{CallSpec, OPERATOR, Payload};
use crate::{Error, Result, text};

/// A result, with room for the frame around it.
const RESULT: FrameLimits =
    FrameLimits { bytes: CLIENT_FRAME.bytes - 32, values: CLIENT_FRAME.values - 3, ..CLIENT_FRAME };

pub(super) type Running = BoxFuture<'static, (Result<Payload>, Option<Receipt>)>;
type Handler<D, S> =
    for<'a> fn(&'a D, S, &'a mut Call<S>) -> BoxFuture<'a, Result<<S as Syscall>::Output>>;
type Begin<D> = dyn Fn(&CallSpec, Arc<D>, &Payload, Untyped) -> Result<Running> + Send + Sync;

/// A driver's calls. Each family's `routes()` builds this from the table.
pub struct Routes<D> {
    family: &'static str,
    routes: Vec<Route<D>>,
    by_name: FxHashMap<&'static str, usize>,
}

pub(super) struct Route<D> {
    pub spec: CallSpec,
    begin: Box<Begin<D>>,
}

impl<D: Send + Sync + 'static> Routes<D> {
    pub fn new(family: &'static str) -> Self {
        Self { family, routes: Vec::new(), by_name: FxHashMap::default() }
    }

    #[must_use]
    pub fn with<S: Syscall>(mut self, handler: Handler<D, S>) -> Self {
        let begin = move |spec: &CallSpec, driver: Arc<D>, args: &Payload, call| {
            let args = args.decode().map_err(|error| explain(spec, args, &error))?;
            let running: Running = Box::pin(async move {
                let mut call = Call::new(call);
                let result = handler(&driver, args, &mut call).await;
                (result.and_then(|output| encode(S::NAME, &output)), call.into_receipt())
            });
            Ok(running)
        };
        self.by_name.insert(S::NAME, self.routes.len());
        self.routes.push(Route { spec: S::entry().spec, begin: Box::new(begin) });
        self
    }

    pub fn family(&self) -> &'static str {
        self.family
    }

    pub(super) fn specs(&self) -> Vec<CallSpec> {
        self.routes.iter().map(|route| route.spec.clone()).collect()
    }

    pub(super) fn find(&self, name: &str) -> Result<&Route<D>> {
        self.by_name.get(name).map(|&index| &self.routes[index]).ok_or_else(|| {
            let hint = text::suggest(name, self.routes.iter().map(|route| &*route.spec.name));
            Error::unknown_call(format!("there is no call {}; {hint}", text::quote(name)))
        })
    }
}

impl<D> Route<D> {
    pub fn begin(&self, driver: Arc<D>, args: &Payload, call: Untyped) -> Result<Running> {
        // The supervisor checks this too. A driver does not count on that.
        self.spec.admit(call.agent == OPERATOR)?;
        (self.begin)(&self.spec, driver, args, call)
    }
}

fn encode(name: &str, output: &impl serde::Serialize) -> Result<Payload> {
    let result = Payload::of(output);
    result.fits(RESULT).map_err(|cause| {
        Error::too_large(format!("the result of {name} does not fit ({cause}); ask for less"))
    })?;
    Ok(result)
}

/// Puts an error from decoding `args` in the caller's terms.
fn explain(spec: &CallSpec, args: &Payload, error: &Error) -> Error {
    let (call, names) = (&spec.name, || spec.arguments().map(|(name, _)| name));
    let mut given = args.entries().filter_map(|(name, _)| name);
    if let Some(unknown) = given.find(|given| names().all(|name| name != *given)) {
        let hint = text::suggest(unknown, names());
        return Error::invalid(format!("{call} has no argument {}; {hint}", text::quote(unknown)));
    }
    let required = spec.schema.iter().filter_map(|schema| schema["required"].as_array()).flatten();
    match required.filter_map(|name| name.as_str()).find(|name| args.get(name).is_none()) {
        Some(missing) => Error::invalid(format!("{call} needs the argument `{missing}`")),
        None => Error::invalid(format!("{call}: bad argument {}", error.message)),
    }
}
