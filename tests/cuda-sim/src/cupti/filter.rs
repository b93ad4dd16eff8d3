//! Which records the client has asked for.

use rustc_hash::FxHashSet;

use crate::call_names::{self, Domain};
use crate::constants::*;
use crate::record::Activity;

#[derive(Default)]
pub struct Filter {
    kinds: FxHashSet<CUpti_ActivityKind>,
    calls: FxHashSet<(Domain, u32)>,
    /// The domains whose calls reach CUPTI at all.
    hooked: FxHashSet<Domain>,
}

impl Filter {
    /// For an API kind, this overrides every choice made by [`Self::set_call`].
    pub fn set_kind(&mut self, release: u32, kind: CUpti_ActivityKind, on: bool) {
        let domain = match kind {
            CUPTI_ACTIVITY_KIND_DRIVER => Domain::Driver,
            CUPTI_ACTIVITY_KIND_RUNTIME => Domain::Runtime,
            _ => return set(&mut self.kinds, kind, on),
        };
        set(&mut self.hooked, domain, on);
        for cbid in call_names::ids(release, domain) {
            set(&mut self.calls, (domain, cbid), on);
        }
    }

    /// Once there is a context, this only chooses among the calls of a kind that is enabled.
    pub fn set_call(&mut self, domain: Domain, cbid: u32, on: bool, has_context: bool) {
        if on && !has_context {
            self.hooked.insert(domain);
        }
        set(&mut self.calls, (domain, cbid), on);
    }

    pub fn wants_any(&self) -> bool {
        !(self.kinds.is_empty() && self.calls.is_empty())
    }

    pub fn wants_every_graph_node(&self) -> bool {
        [CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET]
            .iter()
            .all(|k| self.kinds.contains(k))
    }

    #[inline]
    pub fn wants(&self, mut activity: Activity) -> bool {
        if let Some(call) = activity.as_call() {
            return self.calls.contains(&call) && self.hooked.contains(&call.0);
        }
        let kind = activity.kind();
        let is_graph_node = kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE
            && activity.place_mut().is_some_and(|place| place.graph != 0);
        self.kinds.contains(&kind)
            && !(is_graph_node && self.kinds.contains(&CUPTI_ACTIVITY_KIND_GRAPH_TRACE))
    }
}

pub fn set<T: Eq + std::hash::Hash>(members: &mut FxHashSet<T>, member: T, on: bool) {
    if on {
        members.insert(member);
    } else {
        members.remove(&member);
    }
}
