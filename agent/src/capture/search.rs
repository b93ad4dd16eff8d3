//! Finds the libcupti to use. The first copy of a soname to load is the one that the job binds to
//! later, so it must be the copy that the job would have loaded itself.

use std::cmp::Reverse;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Where wheels put it, under `site-packages`.
const IN_PACKAGES: [&str; 2] = ["nvidia/cu*/lib", "torch/lib"];
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "targets/*/lib"];

/// What to try loading, best first. `driver_major` is the newest CUDA that the driver runs.
pub fn candidates(driver_major: u32) -> Vec<PathBuf> {
    let loaded = loaded_libraries();
    if let Some(own) = loaded.iter().find(|path| is_cupti(path)) {
        return vec![own.clone()];
    }
    let runtime_major = loaded.iter().find_map(|path| major(path, "libcudart.so."));
    let places = by_place(driver_major, runtime_major, python_folders(&loaded));
    places.into_iter().flat_map(|(_, paths)| paths).collect()
}

/// The same for a process that has loaded none, each list with where it was found.
pub fn by_place(
    driver_major: u32,
    runtime_major: Option<u32>,
    python_folders: Vec<PathBuf>,
) -> [(&'static str, Vec<PathBuf>); 4] {
    let found_in = |folders: Vec<PathBuf>| {
        let mut found: Vec<(PathBuf, u32)> = (folders.iter())
            .flat_map(|folder| expand(folder, "libcupti.so.*"))
            .filter_map(|path| major(&path, "libcupti.so.").map(|major| (path, major)))
            .filter(|&(_, major)| major <= driver_major)
            .collect();
        found.sort_by_key(|&(_, major)| (Some(major) != runtime_major, Reverse(major)));
        found.into_iter().map(|(path, _)| path)
    };
    let sonames = (12..=driver_major).rev().map(|major| format!("libcupti.so.{major}"));
    let toolkits = (["CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(paths_in))
        .chain(["/usr/local/cuda".into()])
        .flat_map(|root| IN_TOOLKIT.into_iter().flat_map(move |part| expand(&root, part)));

    let library_path = paths_in("LD_LIBRARY_PATH").into_iter();
    let on_path = library_path.flat_map(|folder| found_in(vec![folder]));
    let by_name = sonames.chain(["libcupti.so.11.8".into()]).map(PathBuf::from);
    [
        ("among Python's own packages, which come first", found_in(python_folders).collect()),
        ("on LD_LIBRARY_PATH, as Python's packages have none that fits", on_path.collect()),
        (
            "known to the loader, as Python and LD_LIBRARY_PATH have none that fits",
            by_name.collect(),
        ),
        ("in the CUDA toolkit, which is the last resort", found_in(toolkits.collect()).collect()),
    ]
}

/// The copy that was loaded last: if there are two, the other is the agent's own choice.
pub fn last_loaded() -> Option<PathBuf> {
    loaded_libraries().into_iter().rfind(|path| is_cupti(path))
}

/// The library folders of the running interpreter's packages. This never calls Python, whose lock
/// another thread may hold.
fn python_folders(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let is_python = |path: &Path| file_name(path).trim_start_matches("lib").starts_with("python");
    let executable = env::current_exe().unwrap_or_default();
    if !is_python(&executable) && !loaded.iter().any(|path| is_python(path)) {
        return Vec::new();
    }
    // A virtual environment's interpreter is a link, so only the path that was run leads to it.
    let started = Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
    let named = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    let prefix = named.as_deref().unwrap_or(started).ancestors().nth(2).unwrap_or(Path::new("/"));

    let is_packages = |path: &&Path| matches!(file_name(path), "site-packages" | "dist-packages");
    let in_use = loaded.iter().filter_map(|path| path.ancestors().find(is_packages));
    let mut packages = paths_in("PYTHONPATH");
    packages.extend(in_use.map(Path::to_owned));
    packages.dedup();
    packages.extend(expand(prefix, "lib/python3*/site-packages"));
    package_folders(packages, prefix)
}

pub fn package_folders(packages: Vec<PathBuf>, prefix: &Path) -> Vec<PathBuf> {
    let in_packages = |root: PathBuf| IN_PACKAGES.into_iter().flat_map(move |p| expand(&root, p));
    // Conda has it beside the interpreter's own libraries.
    packages.into_iter().flat_map(in_packages).chain([prefix.join("lib")]).collect()
}

/// The paths under `root` that match `pattern`, whose parts may end in `*`.
fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |folders, part| {
        let Some(start) = part.strip_suffix('*') else {
            return folders.iter().map(|folder| folder.join(part)).collect();
        };
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| file_name(path).starts_with(start));
        paths.sort();
        paths
    })
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).iter().flat_map(env::split_paths).filter(|path| path.is_dir()).collect()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Wheels may rename their copy to `libcupti-HASH.so.12`.
fn is_cupti(path: &Path) -> bool {
    ["libcupti.", "libcupti-"].iter().any(|start| file_name(path).starts_with(start))
}

fn major(library: &Path, stem: &str) -> Option<u32> {
    file_name(library).strip_prefix(stem)?.split('.').next()?.parse().ok()
}

/// In the order of loading.
pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry with a name, and the vector from below.
        unsafe {
            let name = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
            (*to.cast::<Vec<PathBuf>>()).push(name.into());
        }
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: the vector outlives the call, and `note` takes it for what it is.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
