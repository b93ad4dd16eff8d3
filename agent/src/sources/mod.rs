//! What fills the host's side of the tree in a job that has not been changed.

pub mod nvtx;
pub mod python;
pub mod torch;

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::Library;

bitflags::bitflags! {
    /// What `--trace` chooses among.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Sources: u8 {
        const CUDA = 1;
        const NVTX = 1 << 1;
        const PYTORCH = 1 << 2;
        const MEMORY = 1 << 3;
        const GC = 1 << 4;
        const STALLS = 1 << 5;
        const PYTHON = 1 << 6;
    }
}

static ACTIVE: AtomicU8 = AtomicU8::new(0);

impl Sources {
    pub const DEFAULT: Sources = Sources::all().difference(Sources::PYTHON);

    /// A hook stays for good once it is in place, so each asks this first.
    #[inline]
    pub fn is_active(self) -> bool {
        ACTIVE.load(Relaxed) & self.bits() != 0
    }

    /// Puts the hooks in place. Call it on the job's thread, once spans are being recorded.
    pub fn activate(self) {
        ACTIVE.store(self.bits(), Relaxed);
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
