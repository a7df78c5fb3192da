//! The macros in which the syscall table is written.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Never, Syscall};
use crate::wire::{CallSpec, Condition, ResultSize};

/// One row of the table.
pub struct Entry {
    pub spec: CallSpec,
    // Only a reference needs these, so a starting driver does not pay for them.
    pub result_schema: fn() -> Option<Value>,
    pub item_schema: fn() -> Option<Value>,
    pub upload_schema: fn() -> Option<Value>,
}

impl Entry {
    pub(super) fn of<S: Syscall>(summary: &str) -> Self {
        let spec = CallSpec {
            summary: Some(summary.trim().to_owned()),
            paced_upload: !is_never::<S::Upload>(),
            schema: schema::<S>(),
            ..CallSpec::named(S::NAME)
        };
        Self {
            spec,
            result_schema: schema::<S::Output>,
            item_schema: schema::<S::Item>,
            upload_schema: schema::<S::Upload>,
        }
    }

    // What follows is the vocabulary of a row's brackets; `CallSpec` says what each word means.

    pub(super) fn repeatable(&mut self) {
        self.spec.repeatable = true;
    }

    pub(super) fn repeatable_if(&mut self, with: &[&str], without: &[&str]) {
        self.spec.repeatable_if = Some(Condition::new(with, without));
    }

    pub(super) fn long(&mut self) {
        self.spec.long = true;
    }

    pub(super) fn long_if(&mut self, with: &[&str], without: &[&str]) {
        self.spec.long_if = Some(Condition::new(with, without));
    }

    pub(super) fn upload_if(&mut self, with: &[&str], without: &[&str]) {
        self.spec.upload_if = Some(Condition::new(with, without));
    }

    pub(super) fn small(&mut self) {
        self.spec.result_size = Some(ResultSize::Small);
    }

    pub(super) fn small_items(&mut self) {
        self.spec.small_items = true;
    }

    pub(super) fn large(&mut self) {
        self.spec.result_size = Some(ResultSize::Large);
    }

    pub(super) fn opens(&mut self, key: &str) {
        self.spec.opens = Some(key.to_owned());
    }

    pub(super) fn handle(&mut self, argument: &str) {
        self.spec.handle = Some(argument.to_owned());
    }

    pub(super) fn stops(&mut self) {
        self.spec.stops = true;
    }

    pub(super) fn in_order(&mut self) {
        self.spec.in_order = true;
    }

    pub(super) fn for_operator(&mut self) {
        self.spec.for_operator = true;
    }

    pub(super) fn read_only(&mut self) {
        self.spec.read_only = true;
    }

    pub(super) fn destructive(&mut self) {
        self.spec.destructive = true;
    }

    pub(super) fn open_world(&mut self) {
        self.spec.open_world = true;
    }

    pub(super) fn subject(&mut self, argument: &str) {
        self.spec.subject = Some(argument.to_owned());
    }
}

fn is_never<T: JsonSchema>() -> bool {
    T::schema_id() == Never::schema_id()
}

/// A schema that stands alone, with no references.
fn schema<T: JsonSchema>() -> Option<Value> {
    if is_never::<T>() {
        return None;
    }
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    Some(schema.to_value())
}

/// Declares the types of arguments. An unknown key is an error, so a misspelling is never ignored.
macro_rules! arguments {
    ($($type:item)+) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $type
    )+};
}

/// Declares the types of results and items. An unknown key is ignored, so that they can grow.
macro_rules! results {
    ($($type:item)+) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $type
    )+};
}

/// Declares a family. A row is `name(Arguments) -> Result, items T, uploads T [properties];`.
macro_rules! syscalls {
    (@or_never) => { $crate::syscalls::Never };
    (@or_never $type:ty) => { $type };
    (
        family $family:literal;
        $(
            $(#[doc = $summary:literal])+
            $name:ident($args:ty) -> $output:ty $(, items $item:ty)? $(, uploads $upload:ty)?
            [$($property:ident $(($($value:expr),+))?),*];
        )+
    ) => {
        /// The name of the family, and of its driver.
        pub const FAMILY: &str = $family;

        $(impl $crate::syscalls::Syscall for $args {
            const NAME: &'static str = concat!($family, ".", stringify!($name));
            const SMALL_ITEMS: bool =
                false $(|| matches!(stringify!($property).as_bytes(), b"small_items"))*;
            type Item = syscalls!(@or_never $($item)?);
            type Upload = syscalls!(@or_never $($upload)?);
            type Output = $output;

            fn entry() -> $crate::syscalls::Entry {
                let mut entry = $crate::syscalls::Entry::of::<Self>(concat!($($summary),+));
                $(entry.$property($($($value),+)?);)*
                entry
            }
        })+

        /// The family's rows. If this is unused, the family is missing from `all`.
        pub(super) fn entries() -> Vec<$crate::syscalls::Entry> {
            vec![$(<$args as $crate::syscalls::Syscall>::entry()),+]
        }

        /// What the family's driver implements: one handler for each call.
        pub trait Handlers: $crate::driver::Driver {
            $($(#[doc = $summary])+
            fn $name(
                &self,
                args: $args,
                call: &mut $crate::driver::Call<$args>,
            ) -> impl Future<Output = $crate::Result<$output>> + Send;)+
        }

        /// The dispatch from each name to its handler.
        pub fn routes<D: Handlers>() -> $crate::driver::Routes<D> {
            $crate::driver::Routes::new(FAMILY)
                $(.with::<$args>(|driver, args, call| Box::pin(D::$name(driver, args, call))))+
        }
    };
}
