//! What fills the host's side of the tree in a job that has not been changed.

pub mod nvtx;
pub mod python;
pub mod torch;

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::Library;

bitflags::bitflags! {
    /// What `--trace` chooses among.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Sources: u16 {
        const CUDA = 1;
        const NVTX = 1 << 1;
        const PYTORCH = 1 << 2;
        const MEMORY = 1 << 3;
        const GC = 1 << 4;
        const STALLS = 1 << 5;
        const PYTHON = 1 << 6;
    }
}

static ACTIVE: AtomicU16 = AtomicU16::new(0);
/// Bits of [`ACTIVE`] that are no sources, so that a hook has one word to read.
const PAUSED: u16 = 1 << 15;
const HAS_TRIGGER: u16 = 1 << 14;

/// While CUPTI is off, so are operators and lines. Ranges go on, to count steps.
pub fn pause(is_paused: bool) {
    if is_paused {
        ACTIVE.fetch_or(PAUSED, Relaxed)
    } else {
        ACTIVE.fetch_and(!PAUSED, Relaxed)
    };
}

#[inline]
fn is_paused() -> bool {
    ACTIVE.load(Relaxed) & PAUSED != 0
}

/// From now on each NVTX range is compared with that of `--capture-range`.
pub fn watch_ranges() {
    ACTIVE.fetch_or(HAS_TRIGGER, Relaxed);
}

#[inline]
fn has_trigger() -> bool {
    ACTIVE.load(Relaxed) & HAS_TRIGGER != 0
}

/// Whether NVTX is recorded, and no more need be done for a range.
#[inline]
fn are_ranges_plain() -> bool {
    ACTIVE.load(Relaxed) & (Sources::NVTX.bits() | HAS_TRIGGER) == Sources::NVTX.bits()
}

impl Sources {
    pub const DEFAULT: Sources = Sources::all().difference(Sources::PYTHON);

    /// A hook stays for good once it is in place, so each asks this first.
    #[inline]
    pub fn is_active(self) -> bool {
        ACTIVE.load(Relaxed) & self.bits() != 0
    }

    /// Puts the hooks in place. Call it on the job's thread, once spans are being recorded.
    pub fn activate(self) {
        ACTIVE.update(Relaxed, Relaxed, |before| before & !Sources::all().bits() | self.bits());
        nvtx::begin_early_ranges();
        torch::attach();
        python::attach();
    }
}

impl FromStr for Sources {
    type Err = ();

    fn from_str(list: &str) -> Result<Sources, ()> {
        let named = |name: &str| match name.trim().to_uppercase().as_str() {
            "ALL" => Ok(Sources::all()),
            "DEFAULT" => Ok(Sources::DEFAULT),
            name => Sources::from_name(name).ok_or(()),
        };
        list.split(',').map(named).collect()
    }
}

impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        f.write_str(&names.join(","))
    }
}

/// # Safety
/// `T` must be the symbol's type, and the library must stay loaded.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Option<T> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<T>(name).ok().map(|symbol| *symbol) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_sources_and_sets_of_them() {
        assert_eq!("nvtx, CUDA".parse::<Sources>().unwrap().to_string(), "cuda,nvtx");
        assert_eq!("default,python".parse(), Ok(Sources::all()));
        for bad in ["", "cuda,", "osrt"] {
            assert_eq!(bad.parse::<Sources>(), Err(()), "{bad}");
        }
    }
}
