//! The closing line on stderr.

use std::path::Path;

use trace_model::tape::slow_step_folder;
use trace_model::{Gap, ProcessInfo};

use crate::disk::Written;

pub fn describe(written: Option<Written>, omitted: u64) -> String {
    let Some(Written { tape, chrome }) = written else {
        return "gave up waiting for the disk, so the tape may be cut short".into();
    };
    match (chrome, tape.as_deref().map(Path::display)) {
        (Some(Ok(chrome)), _) => describe_chrome_trace(&chrome, omitted),
        (Some(Err(error)), Some(tape)) => format!("wrote {tape}, but no Chrome trace: {error}"),
        (None, Some(tape)) => format!("wrote {tape}"),
        (_, None) => "wrote nothing".into(),
    }
}

pub fn describe_course(process: &ProcessInfo) -> Option<String> {
    let has_never_opened =
        |gap: &Gap| gap.is_pause() && (gap.from_ns, gap.to_ns) == (process.start_ns, None);
    if process.gaps.iter().any(has_never_opened) {
        let steps = process
            .pace
            .as_ref()
            .map_or("no steps".into(), |it| format!("steps up to {}", it.step));
        return Some(format!("it is empty, as no window opened (the job had {steps})"));
    }
    let saved = process.pace.iter().flat_map(|pace| &pace.saved);
    let worst = saved.max_by(|a, b| a.factor().total_cmp(&b.factor()))?;
    Some(format!("saved slow steps, the worst in {}", slow_step_folder(worst.number)))
}

/// Tells the user of a Chrome trace, and how to get at the `omitted` events before it.
pub fn describe_chrome_trace(path: &Path, omitted: u64) -> String {
    let mut text = format!("wrote {}", path.display());
    if omitted > 0 {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        text += &format!(
            ", without the first {omitted} events. For another part of the run: \
             kerntape export {} --from 0s --to 10s -o part.json",
            shell_words::quote(&folder)
        );
    }
    text
}
