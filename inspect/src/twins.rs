//! Files that tools write side by side, and that hold the same events.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::segments::split_name;

/// The ending of a file that is read, and that of a file which then adds nothing.
const ENDINGS: [(&str, &str); 6] = [
    (".sqlite", ".nsys-rep"),
    (".sqlite", ".qdrep"),
    (".paddle_trace.pb", ".paddle_trace.json"),
    (".trace.json", ".xplane.pb"),
    (".trace.json", ".xplane.json"),
    (".xplane.json", ".xplane.pb"),
];
/// JAX writes this beside `HOST.trace.json.gz`.
const JAX_COPY: &str = "perfetto_trace.json.gz";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Twins {
    /// Among files that someone has named: only a tape's Chrome trace.
    OfTapes,
    All,
}

impl Twins {
    /// The files that would repeat these, if they exist.
    pub fn of<'a>(self, paths: impl Iterator<Item = &'a Path>) -> FxHashSet<PathBuf> {
        let beside = |path: &'a Path| {
            let twins = self.names(path).into_iter().map(move |name| path.with_file_name(name));
            twins.filter(move |twin| twin != path)
        };
        paths.flat_map(beside).collect()
    }

    fn names(self, path: &Path) -> Vec<String> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        let mut names = Vec::new();
        if let Some((stem, _)) = split_name(Path::new(name)) {
            names.push(format!("{stem}.json"));
        } else if self == Twins::All {
            names.push(name.to_owned() + ".gz");
            names.extend(
                ENDINGS
                    .iter()
                    .filter_map(|(read, twin)| Some(format!("{}{twin}", name.strip_suffix(read)?))),
            );
            names.extend(name.ends_with(".trace.json").then(|| JAX_COPY.to_owned()));
        }
        let packed: Vec<_> = names.iter().map(|name| format!("{name}.gz")).collect();
        [names, packed].concat()
    }
}

/// Whether it is worth a warning that this file holds no trace.
pub(crate) fn is_named_as_trace(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".tape", "trace.json", "trace.pb", ".nsys-rep", ".xplane.pb"]
        .iter()
        .any(|part| name.contains(part))
}

/// Whether it is worth a warning that this file is empty or broken.
pub(crate) fn may_be_a_trace(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".gz").trim_end_matches(".tmp");
    is_named_as_trace(path) || name.ends_with(".json") || name.ends_with(".sqlite")
}
