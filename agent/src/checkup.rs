//! What the agent would find in a job, for `kerntape doctor`. Each error ends with its fix.

use std::path::{Path, PathBuf};

use cupti_sys::Driver;
use trace_model::DeviceProperties;

use crate::capture::{self, Error, search};
use crate::sources::torch;

/// The interpreter that the job would run in.
#[derive(serde::Deserialize)]
pub struct Python {
    pub prefix: PathBuf,
    pub packages: Vec<PathBuf>,
    pub torch_version: Option<String>,
    /// Of the CUDA that its PyTorch was built for.
    pub cuda_major: Option<u32>,
}

pub struct Cupti {
    pub path: PathBuf,
    pub api_version: u32,
    pub found: &'static str,
}

/// The newest CUDA that it runs: 12040 for 12.4.
pub fn driver_version() -> Result<u32, String> {
    Driver::load().and_then(|it| it.version()).map_err(|error| Error::NoDriver(error).to_string())
}

/// It needs `cuInit` to have returned.
pub fn devices() -> Result<Vec<DeviceProperties>, cupti_sys::Error> {
    capture::devices::describe_all(&Driver::load()?)
}

/// Loads the copy that the job would get.
pub fn cupti(
    named: Option<&Path>,
    python: Option<&Python>,
    driver_major: u32,
) -> Result<Cupti, String> {
    let own = python.map(|it| search::package_folders(it.packages.clone(), &it.prefix));
    let runtime_major = python.and_then(|it| it.cuda_major);
    let places = match named {
        Some(path) => vec![("named in KERNTAPE_CUPTI", vec![path.to_owned()])],
        None => search::by_place(driver_major, runtime_major, own.unwrap_or_default()).into(),
    };
    let candidates = places.iter().flat_map(|(_, paths)| paths.clone()).collect();
    let (cupti, path) = capture::load_first(candidates, driver_major).map_err(|e| e.to_string())?;
    let found = places.iter().find(|(_, paths)| paths.contains(&path)).map_or("", |place| place.0);
    Ok(Cupti { path: search::last_loaded().unwrap_or(path), api_version: cupti.version(), found })
}

/// Whether the operators of this release can be recorded.
pub fn torch(version: &str) -> Result<(), String> {
    torch::layout(version).map(drop).map_err(|reason| torch::complaint(&reason))
}
