//! Event trees: one for each thread, with calls under spans and device work under calls.
//!
//! A [`Builder`] takes batches in any order and yields [`Window`]s. docs/event-trees.md has the rules.

mod builder;
mod carry;
mod join;
mod lanes;
mod nest;
mod order;
mod select;
mod walk;
mod window;

pub use builder::Builder;
pub use carry::Bounds;
pub(crate) use lanes::Track;
pub use walk::{CallNode, Forest, Node, Visitor};
pub use window::Window;

/// In a column of row numbers: no parent but the root, or no call.
const NONE: u32 = u32::MAX;
