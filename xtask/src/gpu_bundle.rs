//! `cargo xtask gpu-bundle`: the hardware suite, in one folder that can be copied to a GPU host.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{paths, release};

const MAX_BYTES: u64 = 50 << 20;
const BINARIES: [&str; 6] =
    ["kerntape", "libkerntape.so", "libprobe.so", "known-work", "profile-cases", "train"];

pub fn run() -> Result<()> {
    let folder = paths::target().join("gpu-bundle");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let bytes = build(&folder)?;
    eprintln!(
        "The bundle has {:.1} MiB. It needs {} Linux with glibc 2.{} or later, Python 3.10 or \
         later, NVIDIA's driver and a libcupti.\nRun it with: run [PART] --out DIR",
        bytes as f64 / f64::from(1 << 20),
        std::env::consts::ARCH,
        glibc_minor(&folder, &BINARIES)?,
    );
    println!("{}", folder.display());
    Ok(())
}

/// Fills `folder`, and returns its size in bytes.
pub fn build(folder: &Path) -> Result<u64> {
    let sources = paths::workspace().join("tests/gpu");
    let mut files = vec![
        (sources.join("run"), folder.to_owned()),
        (paths::workspace().join("examples/train.py"), folder.join("jobs")),
    ];
    for part in ["suite", "jobs"] {
        for entry in fs::read_dir(sources.join(part))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "py") {
                files.push((path, folder.join(part)));
            }
        }
    }
    for name in BINARIES {
        files.push((release::artifact(name)?, folder.to_owned()));
    }

    let mut bytes = 0;
    for (file, target) in files {
        fs::create_dir_all(&target)?;
        bytes += fs::copy(&file, target.join(file.file_name().expect("each is a file")))
            .with_context(|| format!("copying {}", file.display()))?;
    }
    ensure!(bytes <= MAX_BYTES, "the bundle has {bytes} bytes, and may have {MAX_BYTES}");
    Ok(bytes)
}

/// The newest of the symbol versions, such as `GLIBC_2.34`, that the binaries name.
pub fn glibc_minor(folder: &Path, binaries: &[&str]) -> Result<u32> {
    let mut newest = 0;
    for name in binaries {
        let bytes = fs::read(folder.join(name))?;
        let minors = bytes.split(|&byte| byte == 0).filter_map(|string| {
            str::from_utf8(string.strip_prefix(b"GLIBC_2.")?).ok()?.parse::<u32>().ok()
        });
        newest = minors.fold(newest, u32::max);
    }
    Ok(newest)
}
