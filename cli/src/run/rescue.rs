//! Writes the Chrome traces of the job's processes that died without one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use inspect::export;
use trace_model::ProcessInfo;
use trace_model::tape::{chrome_name, partial_chrome_name, split_segment_name};

use crate::terminal;

pub struct Rescue<'a> {
    folder: &'a Path,
    earlier: BTreeSet<String>,
}

impl<'a> Rescue<'a> {
    pub fn before_job(folder: &'a Path) -> Self {
        Rescue { folder, earlier: tapes(folder).into_keys().collect() }
    }

    /// A failure here is reported, and does not change the job's exit status.
    pub fn after_job(&self, wants_json: bool) {
        let mut tapes = tapes(self.folder);
        tapes.retain(|stem, _| !self.earlier.contains(stem));
        if tapes.is_empty() {
            terminal::say("nothing was recorded. If the job used a GPU, ask `kerntape doctor` why");
        }
        for (stem, segments) in tapes.iter().filter(|_| wants_json) {
            if let Err(error) = self.write(stem, segments) {
                terminal::say(&format!("warning: no Chrome trace for {stem}: {error:#}"));
            }
        }
    }

    fn write(&self, stem: &str, segments: &[PathBuf]) -> Result<()> {
        let path = self.folder.join(chrome_name(stem));
        if path.exists() {
            return Ok(());
        }
        let inputs = inspect::open(segments)?;
        for recording in inputs.processes.iter().filter(|one| has_ended_here(one.info())) {
            let _ = fs::remove_file(self.folder.join(partial_chrome_name(stem)));
            let omitted = export::chrome_of_last(recording, agent::EVENTS_AT_EXIT, &path)?;
            let mut parts = vec![
                format!("process {} died without a trace", recording.info().pid),
                agent::describe_chrome_trace(&path, omitted),
            ];
            parts.extend(recording.info().losses.describe());
            terminal::say(&parts.join("; "));
        }
        Ok(())
    }
}

/// The segments in `folder`, by stem.
fn tapes(folder: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let mut tapes = BTreeMap::<_, Vec<_>>::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Some((stem, _)) = split_segment_name(&entry.file_name().to_string_lossy()) {
            tapes.entry(stem.to_owned()).or_default().push(entry.path());
        }
    }
    tapes
}

/// Other machines share the folder, and so do processes that outlive our job. A zombie has no `exe`.
fn has_ended_here(process: &ProcessInfo) -> bool {
    process.host == rustix::system::uname().nodename().to_string_lossy()
        && !Path::new(&format!("/proc/{}/exe", process.pid)).exists()
}
