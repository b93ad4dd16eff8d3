//! The ranges that each thread has pushed, by domain. Each function returns the range's level.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ptr;

use trace_model::SpanKind;

use super::domain::Domain;
use super::ranges::{self, Event, Range};
use crate::host::{self, Spelling};
use crate::sources::{self, Sources};

/// A thread that has pushed more has left out its pops.
const MAX_DEPTH: usize = 1 << 14;

#[derive(Default)]
struct Stack {
    tokens: Vec<u64>,
    too_deep: usize,
}

struct Thread {
    unnamed: Stack,
    named: Vec<(&'static Domain, Stack)>,
    /// With their levels. Their tokens are 0 for now.
    early: Vec<(&'static Domain, usize, Range)>,
}

thread_local! {
    static THREAD: RefCell<Thread> = const {
        let unnamed = Stack { tokens: Vec::new(), too_deep: 0 };
        RefCell::new(Thread { unnamed, named: Vec::new(), early: Vec::new() })
    };
}

#[inline(always)]
fn with_thread<T>(change: impl FnOnce(&mut Thread) -> Option<T>) -> Option<T> {
    THREAD.try_with(|thread| change(&mut *thread.try_borrow_mut().ok()?)).ok()?
}

impl Thread {
    fn stack(&mut self, domain: &'static Domain) -> &mut Stack {
        if ptr::eq(domain, Domain::unnamed()) {
            return &mut self.unnamed;
        }
        match self.named.iter().position(|&(known, _)| ptr::eq(known, domain)) {
            Some(position) => &mut self.named[position].1,
            None => &mut self.named.push_mut((domain, Stack::default())).1,
        }
    }

    fn catch_up(&mut self) {
        if !self.early.is_empty() && Sources::NVTX.is_active() {
            for (domain, level, mut range) in std::mem::take(&mut self.early) {
                self.stack(domain).tokens[level] = range.begin_if_early();
            }
        }
    }
}

pub fn catch_up() {
    with_thread(|thread| {
        thread.catch_up();
        Some(())
    });
}

#[inline]
pub fn push(event: Event) -> Option<c_int> {
    if event.is_plain() { push_plain(&event.name) } else { push_any(event) }
}

/// What nearly every range is, in as few instructions as can be.
#[inline(never)]
pub fn push_plain(name: &[u8]) -> Option<c_int> {
    let level = with_thread(|Thread { unnamed: Stack { tokens, .. }, early, .. }| {
        let level = tokens.len();
        (early.is_empty()
            && level < tokens.capacity().min(MAX_DEPTH)
            && sources::are_ranges_plain())
        .then_some(())?;
        let keep = |token| tokens.push(token);
        host::try_to_begin(SpanKind::UserDefined, Spelling::Nvtx, name, None, keep)?;
        Some(level as c_int)
    });
    level.or_else(|| push_any(Event::plain(name.into())))
}

#[inline(never)]
fn push_any(event: Event) -> Option<c_int> {
    with_thread(|thread| {
        thread.catch_up();
        let domain = event.domain;
        let stack = thread.stack(domain);
        let level = stack.tokens.len();
        if level == MAX_DEPTH {
            stack.too_deep += 1;
            host::count_lost();
            return None;
        }
        match event.open() {
            Range::Begun(token) => stack.tokens.push(token),
            early => {
                stack.tokens.push(0);
                thread.early.push((domain, level, early));
            }
        }
        Some(level as c_int)
    })
}

/// As [`push_plain`].
#[inline(never)]
pub fn pop_unnamed() -> Option<c_int> {
    let level = with_thread(|Thread { unnamed: Stack { tokens, too_deep }, .. }| {
        let (&token, below) =
            tokens.split_last().filter(|_| *too_deep == 0 && !sources::has_trigger())?;
        let level = below.len();
        host::try_to_end(token, || tokens.truncate(level))?;
        Some(level as c_int)
    });
    level.or_else(|| pop(Domain::unnamed()))
}

#[inline(never)]
pub fn pop(domain: &'static Domain) -> Option<c_int> {
    with_thread(|thread| {
        let stack = thread.stack(domain);
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
            return None;
        }
        ranges::close(stack.tokens.pop()?);
        let level = stack.tokens.len();
        let is_it = |early: &(&Domain, usize, Range)| ptr::eq(early.0, domain) && early.1 == level;
        if let Some(position) = thread.early.iter().rposition(is_it) {
            thread.early.remove(position);
        }
        Some(level as c_int)
    })
}
