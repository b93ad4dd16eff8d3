//! Event trees: one for each thread, with calls under spans and device work under calls.
//!
//! A [`Builder`] takes batches in any order and yields [`Window`]s. The rules:
//!
//! - A span or call goes under the deepest span of its thread that wholly holds it, ends included.
//!   Where holders partly overlap each other, the deepest is the one that began last.
//!   So touching spans are siblings, and identical ones nest. Calls never nest.
//! - A memory event or supplement goes under the deepest span that holds its time. Where one span
//!   ends as the next begins, it goes to the earlier.
//! - A device event goes under the call with its correlation id. Where several have it, that is the
//!   last to begin before the event did, not counting a call made inside another with the same id.
//!   With no such call the event is kept, as unattributed.

mod builder;
mod carry;
mod join;
mod lanes;
mod nest;
mod order;
mod walk;
mod window;

pub use builder::Builder;
pub use carry::Bounds;
pub(crate) use lanes::Track;
pub use walk::{CallNode, Forest, Node, Visitor};
pub use window::Window;

/// In a column of row numbers: no parent but the root, or no call.
const NONE: u32 = u32::MAX;
