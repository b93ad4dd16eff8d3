//! Running other programs.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::paths;

/// The cargo that started this process, set to run in the workspace.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(paths::workspace());
    command
}

/// Runs `command` to its end, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {:?}: is it installed?", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}
