//! The range that `--capture-range` names, which is recorded whenever it is open.

use parking_lot::Mutex;
use serde_json::Value;

use crate::guest::PerProcess;
use crate::shutter::{self, Shutter};

/// For a job that never ends them.
const MAX_OPEN: usize = 1 << 10;

/// The tokens of those that are open.
static OPEN: PerProcess<Mutex<Vec<u64>>> = PerProcess::new();

/// `begin` begins the range's span, and gives its token.
pub fn begin(name: &[u8], fields: &[u8], begin: impl FnOnce() -> u64) -> u64 {
    let Some(shutter) = shutter::current().filter(|it| is_named(it, name, fields)) else {
        return begin();
    };
    shutter.follow_job(true);
    let (token, mut open) = (begin(), OPEN.get().lock());
    if open.len() < MAX_OPEN {
        open.push(token);
    }
    token
}

pub fn note_end(token: u64) {
    let mut open = OPEN.get().lock();
    let Some(position) = open.iter().position(|&it| it == token) else { return };
    open.swap_remove(position);
    let was_last = open.is_empty();
    drop(open);
    shutter::current().filter(|_| was_last).inspect(|shutter| shutter.follow_job(false));
}

/// `NAME` is of any domain, as `NAME@*` is.
fn is_named(shutter: &Shutter, name: &[u8], fields: &[u8]) -> bool {
    let wanted = shutter.plan.nvtx_range().unwrap_or_default().as_bytes();
    match wanted.strip_prefix(name) {
        Some(b"" | b"@*") => true,
        Some([b'@', domain @ ..]) => serde_json::from_slice::<Value>(fields)
            .is_ok_and(|fields| fields["domain"].as_str().map(str::as_bytes) == Some(domain)),
        _ => false,
    }
}
