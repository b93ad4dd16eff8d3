//! NVIDIA's headers, libraries and compilers, fetched on first use into [`paths::cache`].

use std::io;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cuda::Release;
use crate::{paths, process};

/// The part of one CUDA release that tests need.
pub struct Toolkit {
    /// What to pass to `-I` for `cupti.h` and `cuda.h`.
    pub include_folders: Vec<PathBuf>,
    pub libcupti: PathBuf,
}

/// NVIDIA's headers and libcupti of `release`.
pub fn toolkit(release: Release) -> Result<Toolkit> {
    let root = toolkit_wheels(release)?;
    let parts: &[&str] = match release.major() {
        ..13 => &["cuda_cupti", "cuda_runtime", "cuda_nvcc"],
        _ => &["cu13"],
    };
    Ok(Toolkit {
        include_folders: parts.iter().map(|part| root.join(part).join("include")).collect(),
        libcupti: root.join(parts[0]).join("lib").join(release.cupti_soname),
    })
}

/// The oldest release's assembler: PTX that it takes loads on every driver we support.
pub fn oldest_ptxas() -> Result<PathBuf> {
    Ok(toolkit_wheels(Release::OLDEST)?.join("cuda_nvcc/bin/ptxas"))
}

/// NVIDIA's compiler, with its own `ptxas` beside it.
pub fn nvcc() -> Result<PathBuf> {
    let wheels = [
        "nvidia-cuda-nvcc==13.0.88",
        "nvidia-nvvm==13.0.88",
        "nvidia-cuda-crt==13.0.88",
        "nvidia-cuda-runtime==13.0.96",
        "nvidia-cuda-cccl==13.0.85",
    ];
    Ok(unpacked_wheels("nvcc-13.0.88", &wheels)?.join("nvidia/cu13/bin/nvcc"))
}

/// The folder to import PyPI's `nvtx` from.
pub fn nvtx() -> Result<PathBuf> {
    unpacked_wheels("nvtx-13.5.76-0.2.17", &["nvidia-nvtx==13.5.76", "nvtx==0.2.17"])
}

/// What to pass to `-I` for `nvtx3/nvToolsExt.h`.
pub fn nvtx_headers() -> Result<PathBuf> {
    Ok(nvtx()?.join("nvidia/cu13/include"))
}

/// The folder that holds NVIDIA's own `libcuda.so.1`. It is not on PyPI, so this needs micromamba.
pub fn driver_folder() -> Result<PathBuf> {
    Ok(conda_package("driver", "cuda-compat-impl", "595.45.04")?.join("cuda-compat"))
}

/// Nsight Systems' command, which comes with Nsight Compute (1.3 GB). This needs micromamba.
pub fn nsys() -> Result<PathBuf> {
    let root = conda_package("nsight", "nsight-compute", "2026.1.0.9")?;
    Ok(root.join("nsight-compute-2026.1.0/host/target-linux-x64/nsys"))
}

/// The folder with the loader and libraries of glibc 2.17. This needs micromamba.
pub fn oldest_glibc() -> Result<PathBuf> {
    let root = conda_package("glibc", "sysroot_linux-64", "2.17")?;
    Ok(root.join("x86_64-conda-linux-gnu/sysroot/lib64"))
}

fn conda_package(name: &str, package: &str, version: &str) -> Result<PathBuf> {
    let root = paths::fill_once(paths::cache()?.join(format!("{name}-{version}")), |staging| {
        process::run(
            Command::new("micromamba")
                .args(["create", "--quiet", "--yes", "--no-deps", "--always-copy"])
                .args(["--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(staging.join("env"))
                .arg(format!("{package}={version}"))
                .stdout(io::stderr()),
        )
    })?;
    Ok(root.join("env"))
}

/// A CPython 3 of this minor release, with its headers. This needs micromamba.
pub fn python_folder(minor: u32) -> Result<PathBuf> {
    let root = paths::fill_once(paths::cache()?.join(format!("cpython-3.{minor}")), |staging| {
        process::run(
            Command::new("micromamba")
                .args(["create", "--quiet", "--yes", "--always-copy"])
                .args(["--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(staging.join("env"))
                .arg(format!("python=3.{minor}"))
                .stdout(io::stderr()),
        )
    })?;
    Ok(root.join("env"))
}

/// Unpacks exactly `requirements`, without their dependencies, into the cache's folder `name`.
/// The name must change whenever the requirements do.
pub fn unpacked_wheels(name: &str, requirements: &[impl AsRef<str>]) -> Result<PathBuf> {
    paths::fill_once(paths::cache()?.join(name), |staging| {
        eprintln!("Downloading {name}");
        process::run(
            Command::new("python3")
                .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"])
                .args(["--only-binary=:all:", "--target"])
                .arg(staging)
                .args(requirements.iter().map(AsRef::as_ref))
                .env("PIP_ROOT_USER_ACTION", "ignore")
                .stdout(io::stderr()),
        )
    })
}

fn toolkit_wheels(release: Release) -> Result<PathBuf> {
    let (suffix, crt_package) = match release.major() {
        major @ ..13 => (format!("-cu{major}"), "nvcc"),
        _ => (String::new(), "crt"),
    };
    let requirements: Vec<String> = ["cupti", "runtime", crt_package]
        .iter()
        .zip(release.wheels)
        .map(|(package, version)| format!("nvidia-cuda-{package}{suffix}=={version}"))
        .collect();
    let name = format!("cuda-{}", release.wheels[0]);
    Ok(unpacked_wheels(&name, &requirements)?.join("nvidia"))
}
