//! Turns NVTX's events into spans.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use trace_model::SpanKind;

use super::domain::Domain;
use super::nccl;
use super::payload::Values;
use crate::Fields;
use crate::guest::PerProcess;
use crate::host::{self, Spelling};
use crate::sources::Sources;

/// A thread that has pushed more has left out its pops.
const MAX_DEPTH: usize = 1 << 14;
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
enum Range {
    Early(Box<(Vec<u8>, Vec<u8>)>),
    Begun(u64),
}

struct Pushed {
    domain: &'static Domain,
    /// Among those of its domain.
    level: c_int,
    range: Range,
}

struct Stack {
    pushed: Vec<Pushed>,
    has_early: bool,
    too_deep: usize,
}

thread_local! {
    static STACK: RefCell<Stack> =
        const { RefCell::new(Stack { pushed: Vec::new(), has_early: false, too_deep: 0 }) };
}

static EARLY_STARTS: PerProcess<Mutex<Vec<(u64, Range)>>> = PerProcess::new();

impl Event<'_> {
    /// Passes on its name and its fields.
    #[inline(always)]
    fn spell<T>(self, to: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        if self.category == 0 && self.values.is_empty() && !self.domain.is_nccl {
            return to(&self.name, self.domain.fields.as_bytes());
        }
        self.spell_with_values(to)
    }

    #[inline(never)]
    fn spell_with_values<T>(self, to: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        let Event { domain, name, category, mut values } = self;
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

    #[inline(always)]
    fn open(self) -> Range {
        self.spell(|name, fields| match Sources::NVTX.is_active() {
            true => Range::Begun(host::begin(SpanKind::UserDefined, Spelling::Nvtx, name, fields)),
            false => Range::Early(Box::new((name.into(), fields.into()))),
        })
    }
}

impl Range {
    fn begin_if_early(&mut self) {
        if let Range::Early(early) = self {
            let (name, fields) = &**early;
            *self = Range::Begun(host::begin(SpanKind::UserDefined, Spelling::Nvtx, name, fields));
        }
    }

    #[inline(always)]
    fn close(self) {
        if let Range::Begun(token) = self {
            host::end(token);
        }
    }
}

impl Stack {
    #[inline(always)]
    fn catch_up(&mut self) {
        if self.has_early && Sources::NVTX.is_active() {
            self.has_early = false;
            self.pushed.iter_mut().for_each(|pushed| pushed.range.begin_if_early());
        }
    }

    #[inline(always)]
    fn top(&self, domain: &Domain) -> Option<usize> {
        self.pushed.iter().rposition(|pushed| ptr::eq(pushed.domain, domain))
    }
}

#[inline(always)]
fn with_stack<T>(change: impl FnOnce(&mut Stack) -> Option<T>) -> Option<T> {
    STACK.try_with(|stack| change(&mut *stack.try_borrow_mut().ok()?)).ok()?
}

/// Those that were started anywhere, and those that this thread has pushed. Other threads catch up
/// when they next push.
pub fn begin_early_ranges() {
    if Sources::NVTX.is_active() {
        EARLY_STARTS.get().lock().iter_mut().for_each(|(_, range)| range.begin_if_early());
        with_stack(|stack| {
            stack.catch_up();
            Some(())
        });
    }
}

pub fn mark(event: Event) {
    if Sources::NVTX.is_active() {
        event.spell(|name, fields| host::begin(SpanKind::Mark, Spelling::Plain, name, fields));
    }
}

/// Returns the range's level.
#[inline(always)]
pub fn push(event: Event) -> Option<c_int> {
    with_stack(|stack| {
        if stack.pushed.len() == MAX_DEPTH {
            stack.too_deep += 1;
            host::count_lost();
            return None;
        }
        stack.catch_up();
        let domain = event.domain;
        let level = stack.top(domain).map_or(0, |top| stack.pushed[top].level + 1);
        let range = event.open();
        stack.has_early |= matches!(range, Range::Early(_));
        stack.pushed.push(Pushed { domain, level, range });
        Some(level)
    })
}

/// Returns the range's level.
#[inline(always)]
pub fn pop(domain: &Domain) -> Option<c_int> {
    with_stack(|stack| {
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
            return None;
        }
        let Pushed { level, range, .. } = match stack.top(domain)? {
            top if top + 1 == stack.pushed.len() => stack.pushed.pop()?,
            below_others => stack.pushed.remove(below_others),
        };
        range.close();
        Some(level)
    })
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
        return host::end(id);
    }
    let mut early = EARLY_STARTS.get().lock();
    if let Some(position) = early.iter().rposition(|&(early_id, _)| early_id == id) {
        early.remove(position).1.close();
    }
}
