//! `cargo xtask sim`: builds the simulator into a folder for `LD_LIBRARY_PATH`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;

use crate::cuda::Release;
use crate::{paths, process};

const LIBCUDA: &str = "libcuda.so.1";

#[derive(clap::Args)]
pub struct Args {
    /// The release of CUPTI to play.
    #[arg(long, default_value_t = Release::DEFAULT)]
    cupti: Release,
}

pub fn run(args: &Args) -> Result<()> {
    println!("{}", build(args.cupti)?.display());
    Ok(())
}

/// Returns a folder with the simulator's libcuda, and its libcupti of `release`.
///
/// A folder is named after its content and never changes, so a rebuild cannot disturb a running job.
pub fn build(release: Release) -> Result<PathBuf> {
    let libcuda = libcuda()?;
    let shim = paths::workspace().join("tests/cuda-sim/libcupti.c");
    let mut content = DefaultHasher::new();
    (&libcuda, fs::read(&shim)?, include_str!("sim.rs")).hash(&mut content);
    let name = format!("{release}-{:016x}", content.finish());
    paths::fill_once(paths::target().join("cuda-sim").join(name), |folder| {
        fs::write(folder.join(LIBCUDA), &libcuda)?;
        // The name that cudarc tries first, and that `-lcuda` needs.
        symlink(LIBCUDA, folder.join("libcuda.so"))?;
        compile_libcupti(release, &shim, folder)
    })
}

/// The library's bytes, built once for all of a process's callers.
fn libcuda() -> Result<Vec<u8>> {
    static BUILT: Mutex<bool> = Mutex::new(false);
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if !*built {
        process::run(
            process::cargo()
                .args(["rustc", "--quiet", "--release", "--package=cuda-sim", "--lib"])
                .args(["--crate-type=cdylib", "--features=exports", "--"])
                .arg(format!("-Clink-arg=-Wl,-soname,{LIBCUDA},-z,nodelete")),
        )?;
        *built = true;
    }
    Ok(fs::read(paths::target().join("release/libcuda_sim.so"))?)
}

fn compile_libcupti(release: Release, shim: &Path, folder: &Path) -> Result<()> {
    let soname = release.cupti_soname;
    // Programs linked against NVIDIA's library ask for its symbols under this version node.
    fs::write(folder.join("versions.map"), format!("{soname} {{ global: cupti*; local: *; }};"))?;
    process::run(
        Command::new("cc")
            .current_dir(folder)
            .args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", soname])
            .arg(format!("-DRELEASE={}", release.number()))
            .arg(format!("-Wl,-soname,{soname},-rpath,$ORIGIN,--version-script,versions.map"))
            .arg(shim)
            .arg(LIBCUDA),
    )
}
