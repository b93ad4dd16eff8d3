//! Turns NVTX's events into spans.

use std::borrow::Cow;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use trace_model::SpanKind;

use super::domain::Domain;
use super::payload::Values;
use super::{nccl, trigger};
use crate::Fields;
use crate::guest::PerProcess;
use crate::host::{self, Spelling};
use crate::sources::{self, Sources};

const MAX_EARLY_STARTS: usize = 1 << 10;
/// No token is this low, so lower ids are free for ranges that were started before recording was.
const FIRST_TOKEN: u64 = 1 << 32;

pub struct Event<'a> {
    pub domain: &'static Domain,
    pub name: Cow<'a, [u8]>,
    pub category: u32,
    pub values: Values,
}

/// A range that is opened before CUDA starts, as one around a whole program is, begins then.
pub enum Range {
    /// Its name and its fields.
    Early(Vec<u8>, Vec<u8>),
    Begun(u64),
}

static EARLY_STARTS: PerProcess<Mutex<Vec<(u64, Range)>>> = PerProcess::new();

impl<'a> Event<'a> {
    #[inline]
    pub fn plain(name: Cow<'a, [u8]>) -> Event<'a> {
        Event { domain: Domain::unnamed(), name, category: 0, values: Vec::new() }
    }

    #[inline]
    pub fn is_plain(&self) -> bool {
        self.category == 0 && self.values.is_empty() && ptr::eq(self.domain, Domain::unnamed())
    }

    /// Passes on its name and its fields.
    fn spell<T>(self, to: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        let Event { domain, name, category, mut values } = self;
        if category == 0 && values.is_empty() && !domain.is_nccl {
            return to(&name, domain.fields.as_bytes());
        }
        if domain.is_nccl {
            values = nccl::describe(&name, values);
        }
        let mut fields = domain.name.iter().fold(Fields::new(), |it, name| it.with("domain", name));
        if category != 0 {
            fields = match domain.category(category) {
                Some(name) => fields.with("category", name),
                None => fields.with("category", &category),
            };
        }
        let fields = values.iter().fold(fields, |fields, (key, value)| fields.with(key, value));
        to(&name, fields.into_json().as_deref().unwrap_or_default().as_bytes())
    }

    pub fn open(self) -> Range {
        self.spell(|name, fields| match Sources::NVTX.is_active() {
            true => Range::Begun(begin(name, fields)),
            false => Range::Early(name.into(), fields.into()),
        })
    }
}

impl Range {
    /// Returns its token.
    pub fn begin_if_early(&mut self) -> u64 {
        let token = match self {
            Range::Early(name, fields) => begin(name, fields),
            Range::Begun(token) => *token,
        };
        *self = Range::Begun(token);
        token
    }

    fn close(self) {
        if let Range::Begun(token) = self {
            close(token);
        }
    }
}

fn begin(name: &[u8], fields: &[u8]) -> u64 {
    let begin = || host::begin(SpanKind::UserDefined, Spelling::Nvtx, name, fields);
    if sources::has_trigger() { trigger::begin(name, fields, begin) } else { begin() }
}

pub fn close(token: u64) {
    host::end(token);
    if sources::has_trigger() {
        trigger::note_end(token);
    }
}

/// Those that were started anywhere, and those that this thread has pushed. Other threads catch up
/// when they next push.
pub fn begin_early_ranges() {
    if Sources::NVTX.is_active() {
        EARLY_STARTS.get().lock().iter_mut().for_each(|(_, range)| _ = range.begin_if_early());
        super::stacks::catch_up();
    }
}

pub fn mark(event: Event) {
    if Sources::NVTX.is_active() {
        event.spell(|name, fields| host::begin(SpanKind::Mark, Spelling::Plain, name, fields));
    }
}

/// Returns the range's id.
pub fn start(event: Event) -> u64 {
    static EARLY_IDS: AtomicU64 = AtomicU64::new(0);
    let range = event.open();
    if let Range::Begun(token) = range {
        return token;
    }
    let id = 1 + EARLY_IDS.fetch_add(1, Relaxed) % (FIRST_TOKEN - 1);
    let mut early = EARLY_STARTS.get().lock();
    if early.len() < MAX_EARLY_STARTS {
        early.push((id, range));
    }
    id
}

pub fn end(id: u64) {
    if id >= FIRST_TOKEN {
        return close(id);
    }
    let mut early = EARLY_STARTS.get().lock();
    if let Some(position) = early.iter().rposition(|&(early_id, _)| early_id == id) {
        early.remove(position).1.close();
    }
}
