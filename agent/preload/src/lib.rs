//! `libkerntape.so`: the C entry points of the preloaded agent and of the profiler. None lets a panic out.

mod api;
mod handover;
mod loader;
mod lookups;
mod python;

use std::ffi::c_int;

use agent::injection::{self, contain};
use agent::sources::nvtx;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // This library has its own copy of the standard library, so the job's hook is untouched.
    std::panic::set_hook(Box::new(|_| {}));
    contain(|| {
        // All are read before any is set: bash hides the environment after the first change.
        for (variable, value) in injection::environment(loader::own_path_if_first()?) {
            // SAFETY: a preloaded library's constructor runs before the job has any threads.
            unsafe { std::env::set_var(variable, value) };
        }
        Some(())
    });
}

/// NVIDIA's driver calls this inside `cuInit`, and unloads a library that answers 0.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    contain(injection::start);
    1
}

/// Each library that embeds NVTX calls this once, before its first event.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: nvtx::GetExportTable) -> c_int {
    // SAFETY: the function is NVTX's.
    contain(|| injection::takes_nvtx().then(|| unsafe { nvtx::fill_tables(get_export_table) }))
        .flatten()
        .is_some()
        .into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: &nvtx::Extension) -> c_int {
    // SAFETY: the extension is NVTX's.
    contain(|| injection::takes_nvtx().then(|| unsafe { nvtx::fill_extension(extension) }))
        .flatten()
        .is_some()
        .into()
}
