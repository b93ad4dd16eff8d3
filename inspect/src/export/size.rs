//! Whether a selection fits a viewer, found without reading much more of it than would.

use std::io::ErrorKind;

use trace_model::Events;

use super::{Failure, Part};
use crate::Error;

pub fn has_more_events(parts: &[Part], most: u64) -> Result<bool, Error> {
    let mut count = 0;
    for part in parts {
        play_while(part, |events| {
            count += events.len() as u64;
            count <= most
        })?;
        if count > most {
            return Ok(true);
        }
    }
    Ok(false)
}

/// If `parts` have over `most` events, ends them all where the first has had its share of that.
/// Returns that time, from the start of the run.
pub fn keep_first(parts: &mut [Part], most: u64) -> Result<Option<u64>, Error> {
    if !has_more_events(parts, most)? {
        return Ok(None);
    }
    let share = most as usize / parts.len();
    let mut ends = Vec::new();
    for part in &*parts {
        let mut starts = Vec::new();
        play_while(part, |Events { spans, calls, device, memory, supplements }| {
            starts.extend(spans.iter().map(|it| it.start).chain(calls.iter().map(|it| it.start)));
            starts.extend(device.iter().map(|it| it.start).chain(memory.iter().map(|it| it.time)));
            starts.extend(supplements.iter().map(|it| it.time));
            starts.len() <= share
        })?;
        if starts.len() > share {
            ends.push(*starts.select_nth_unstable(share).1);
        }
    }
    Ok(ends.into_iter().min().map(|end| {
        parts.iter_mut().for_each(|part| part.end_at(end));
        end.saturating_sub(parts[0].run_start_ns)
    }))
}

fn play_while(part: &Part, mut wants_more: impl FnMut(&Events) -> bool) -> Result<(), Error> {
    let stop = || std::io::Error::from(ErrorKind::Interrupted).into();
    match part.play(|_, window| if wants_more(window.events()) { Ok(()) } else { Err(stop()) }) {
        Err(Failure::Reading(error)) => Err(error),
        Ok(()) | Err(Failure::Writing(_)) => Ok(()),
    }
}
