//! Other tools read our traces, and a browser shows our pages.

mod hta;
mod perfetto;
mod report;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kerntape_tests::Job;
use serde_json::Value;
use xtask::{paths, python};

/// The lines of JSON that a script in `tests/viewers` prints.
fn run(script: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<Value> {
    let mut command = Command::new(python::READERS.python().unwrap());
    command.arg("-B").arg(paths::workspace().join("tests/viewers").join(script)).args(arguments);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// Runs the command with these words, and then these paths. Returns its stdout.
fn kerntape(words: &str, paths: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
    Job::program("kerntape", words).without("LD_PRELOAD").args(paths).succeed().stdout
}

fn public_traces() -> Vec<PathBuf> {
    let entries = fs::read_dir(paths::corpus().unwrap().join("traces")).unwrap();
    let mut traces = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    traces.retain(|path| path.extension().is_some_and(|it| it == "gz" || it == "json"));
    traces.sort();
    assert!(traces.len() >= 30);
    traces
}
