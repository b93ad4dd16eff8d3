//! The account of every record that the simulator emitted: JSON lines, a file for each process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::process::forbid;
use crate::record::Record;

/// Each process's records in the order of emission, by process id. Where a forced flush changed a
/// record, this gives its last state.
pub fn read(folder: &Path) -> io::Result<BTreeMap<u32, Vec<Value>>> {
    let mut processes = BTreeMap::<u32, Vec<Value>>::new();
    for file in fs::read_dir(folder)? {
        let text = fs::read_to_string(file?.path())?;
        // A killed process may leave its last line unfinished.
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let line: Value = serde_json::from_str(line)?;
            let records =
                processes.entry(serde_json::from_value(line["pid"].clone())?).or_default();
            let number: usize = serde_json::from_value(line["number"].clone())?;
            match records.get_mut(number) {
                Some(earlier) => *earlier = line,
                None => records.push(line),
            }
        }
    }
    Ok(processes)
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Line {
    pub pid: u32,
    pub number: u64,
    #[serde(flatten)]
    pub record: Record,
    /// An API call's name, as `cuptiGetCallbackName` gives it.
    #[serde(rename = "name", skip_serializing_if = "Option::is_none")]
    pub call_name: Option<&'static str>,
    pub dropped: bool,
    pub unfinished: bool,
    pub unreadable: bool,
}

pub(crate) struct Ledger(PathBuf);

impl Ledger {
    pub fn new(folder: &Path) -> Self {
        let path = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let path = path.unwrap_or_else(|error| forbid(&format!("{}: {error}", folder.display())));
        Self(path.join(format!("{}.jsonl", std::process::id())))
    }

    /// Nothing is buffered or kept open, as tests kill their jobs and close their descriptors.
    pub fn write(&self, line: &Line) {
        let append = || {
            let mut text = serde_json::to_vec(line)?;
            text.push(b'\n');
            File::options().create(true).append(true).open(&self.0)?.write_all(&text)
        };
        append().unwrap_or_else(|error| forbid(&format!("{}: {error}", self.0.display())));
    }
}
