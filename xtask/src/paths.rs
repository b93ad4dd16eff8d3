//! Where things are, and how a folder is filled safely.

use std::env;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Where downloads are kept: `$KERNTAPE_CACHE`, by default `~/.cache/kerntape`.
pub fn cache() -> Result<PathBuf> {
    match env::var_os("KERNTAPE_CACHE") {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(env::home_dir()
            .context("there is no home folder: set KERNTAPE_CACHE")?
            .join(".cache/kerntape")),
    }
}

pub const CORPUS_VARIABLE: &str = "KERNTAPE_CORPUS";

/// The folder of public traces and their right answers, which is not part of the project.
pub fn corpus() -> Result<PathBuf> {
    let folder = env::var_os(CORPUS_VARIABLE).with_context(|| format!("set {CORPUS_VARIABLE}"))?;
    Ok(workspace().join(folder))
}

/// Returns `folder`, first having `fill` make its content if it does not exist.
///
/// `fill` works in an empty folder that is renamed into place, so a folder that exists is whole.
/// Concurrent callers may each do the work; the first to finish wins.
pub fn fill_once(folder: PathBuf, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    if folder.exists() {
        return Ok(folder);
    }
    let parent = folder.parent().context("cannot fill the root folder")?;
    fs::create_dir_all(parent).with_context(|| format!("creating {}", parent.display()))?;
    let staging = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o755))
        .tempdir_in(parent)?;
    fill(staging.path())?;
    match fs::rename(staging.path(), &folder) {
        Err(error) if !folder.exists() => {
            Err(error).with_context(|| format!("creating {}", folder.display()))
        }
        _ => Ok(folder),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_fill_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        let filled = fill_once(root.path().join("a"), |staging| {
            fs::write(staging.join("half"), "")?;
            anyhow::bail!("interrupted")
        });
        assert!(filled.is_err());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }

    #[test]
    fn the_loser_of_a_race_gets_the_winners_folder() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("a");
        fill_once(folder.clone(), |slow| {
            fill_once(folder.clone(), |fast| Ok(fs::write(fast.join("by"), "fast")?))?;
            Ok(fs::write(slow.join("by"), "slow")?)
        })
        .unwrap();
        assert_eq!(fs::read_to_string(folder.join("by")).unwrap(), "fast");
    }
}
