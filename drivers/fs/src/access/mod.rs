//! From a path that an agent names to a descriptor that its grant allows.
//!
//! 1. A [`Policy`] is a grant with its patterns compiled.
//! 2. A [`View`] is where that grant's roots and exceptions lie on disk now. Each job takes its own.
//! 3. [`View::resolve`] follows a path's links, judges where they lead, and gives a [`Place`].
//! 4. A place opens as a [`Slot`]: the kernel walks down from the root, and refuses every link.
//!
//! Step 4 is what makes step 3 safe. A path with no link and no `..` in it can lead nowhere but
//! where it says, so whatever changes after the judgement can only make the call fail.

mod place;
mod policy;
mod refusal;
mod slot;
mod view;

pub use agentsd_runtime::grant::LastLink;
pub use place::Place;
pub use policy::{Policies, Policy};
pub use refusal::shown;
pub use slot::{Slot, open_beneath, require_regular};
pub use view::{Access, View};
