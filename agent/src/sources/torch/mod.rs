//! PyTorch's operators, backward nodes and `record_function` ranges, from a RecordFunction callback.

mod callback;
pub mod releases;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{fs, mem};

use libloading::os::unix::{Library, RTLD_LAZY};

pub use self::callback::is_attached;
use super::{Sources, symbol};
use crate::capture::search::loaded_libraries;
use crate::guest::say;

/// A function that takes a `std::string`, under its name in libstdc++'s old ABI and in its new one.
const STRING_ABIS: [&str; 2] = [
    "_ZN3c105Error11add_contextESs",
    "_ZN3c105Error11add_contextENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
];

/// Does nothing unless PyTorch has been loaded since the last call.
pub fn attach() {
    // A forked child inherits this along with the callback.
    static WAS_TRIED: AtomicBool = AtomicBool::new(false);
    if !Sources::PYTORCH.is_active() || WAS_TRIED.load(Acquire) {
        return;
    }
    let loaded = loaded_libraries();
    if let Some(path) = loaded.iter().find(|path| path.ends_with("libtorch_cpu.so"))
        && !WAS_TRIED.swap(true, AcqRel)
        && let Err(reason) = register(path, &loaded)
    {
        say(&complaint(&reason));
    }
}

pub(crate) fn complaint(reason: &str) -> String {
    format!(
        "PyTorch's operators are not recorded, as {reason}. Upgrade kerntape, or run under \
         torch.autograd.profiler.emit_nvtx()"
    )
}

pub(crate) fn layout(version: &str) -> Result<[releases::Offsets; 2], String> {
    if !cfg!(target_arch = "x86_64") {
        return Err("only x86-64 has been checked".into());
    }
    releases::layout(version).ok_or(format!("{version} has not been checked"))
}

fn register(path: &Path, loaded: &[PathBuf]) -> Result<(), String> {
    let version = version(loaded).ok_or("its version is not known")?;
    let layout = layout(&version)?;
    // SAFETY: the library is loaded already, so none of its code runs.
    let library = unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) };
    // Never closed, as the callback is never removed.
    let library = mem::ManuallyDrop::new(library.map_err(|error| error.to_string())?);
    // SAFETY: only the address is taken.
    let has = |name: &&str| unsafe { symbol::<*const ()>(&library, name) }.is_some();
    let string_abi = STRING_ABIS.iter().position(has);
    // SAFETY: this is the layout of that release, in that ABI.
    let registered =
        string_abi.and_then(|abi| unsafe { callback::register(&library, layout[abi]) });
    registered.ok_or(format!("this build of {version} lacks a function"))
}

/// From `version.py` in Python's package, or `build-version` in the C++ distribution.
fn version(loaded: &[PathBuf]) -> Option<String> {
    let is_torch = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libtorch"))
    };
    let pattern = regex_lite::Regex::new(r#"(?m)^(?:__version__ = ['"])?(\d[\w.+]*)"#).ok()?;
    let files = (loaded.iter().filter(is_torch).filter_map(|library| library.parent()))
        .flat_map(|folder| ["../version.py", "../build-version"].map(|file| folder.join(file)));
    (files.filter_map(|file| fs::read_to_string(file).ok()))
        .find_map(|text| Some(pattern.captures(&text)?[1].to_owned()))
}
