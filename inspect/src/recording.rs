//! One recorded process, whatever it was read from.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use trace_model::tape;
use trace_model::tree::{Builder, Window};
use trace_model::{Dictionary, Follower, ProcessInfo, Totals, Trace};

use crate::segments::{MappedTape, Segment};
use crate::{Cause, Error, Process};

pub const ALL_TIME: RangeInclusive<u64> = 0..=u64::MAX;

pub struct Recording {
    /// The trace, or the tape's oldest segment.
    path: PathBuf,
    body: Body,
}

enum Body {
    Tape(MappedTape),
    /// From the profiling crate.
    Trace(Trace),
    Whole(Box<(ProcessInfo, Dictionary, Window)>),
}

/// A trace from the profiling crate. Its path is empty.
impl From<Trace> for Recording {
    fn from(trace: Trace) -> Recording {
        Recording { path: PathBuf::new(), body: Body::Trace(trace) }
    }
}

impl Recording {
    /// Takes at least one segment, oldest first.
    pub(crate) fn of_tape(segments: &[Segment]) -> Result<Recording, Error> {
        let map =
            |segment: &Segment| segment.map().map_err(|cause| cause.at(&segment.path)).transpose();
        let mappings = segments.iter().filter_map(map).collect::<Result<_, _>>()?;
        let path = segments[0].path.clone();
        let tape = MappedTape::open(mappings).map_err(|error| Cause::from(error).at(&path))?;
        Ok(Recording { path, body: Body::Tape(tape) })
    }

    pub(crate) fn of_trace(path: &Path, process: Process) -> Recording {
        let Process { info, dictionary, events, .. } = process;
        let window = Builder::build(events, &dictionary);
        let body = Body::Whole(Box::new((info, dictionary, window)));
        Recording { path: path.to_owned(), body }
    }

    pub fn info(&self) -> &ProcessInfo {
        match &self.body {
            Body::Tape(tape) => tape.borrow_dependent().process(),
            Body::Trace(trace) => trace.process(),
            Body::Whole(parts) => &parts.0,
        }
    }

    /// The trace's file, or the tape's oldest segment.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Of the whole run, deleted segments included. Only a tape has them.
    pub fn totals(&self) -> Option<Totals> {
        match &self.body {
            // An export has counted only what it was given.
            Body::Tape(_) if self.info().is_export && self.info().omitted_events > 0 => None,
            Body::Tape(tape) => Some(tape.borrow_dependent().totals()),
            Body::Trace(_) | Body::Whole(_) => None,
        }
    }

    pub(crate) fn tape(&self) -> Option<&tape::Tape<'_>> {
        let Body::Tape(tape) = &self.body else { return None };
        Some(tape.borrow_dependent())
    }

    /// How many events it has, if it is a tape of our own exporting.
    pub(crate) fn exported_events(&self) -> Option<u64> {
        self.tape().filter(|_| self.info().is_export).map(tape::Tape::event_count)
    }

    pub(crate) fn last_quarter_ns(&self) -> Option<u64> {
        self.tape().map(|tape| tape.start_of_last(tape.event_count() / 4))
    }

    /// The stretches of a tape that are no sound chunks.
    pub fn damage(&self) -> &[tape::Damage] {
        match &self.body {
            Body::Tape(tape) => tape.borrow_dependent().damage(),
            Body::Trace(_) | Body::Whole(_) => &[],
        }
    }

    /// The times that hold a tape's last `events` or a few more, and how many events that leaves out.
    pub(crate) fn last(&self, events: u64) -> Result<(RangeInclusive<u64>, u64), Error> {
        let Body::Tape(tape) = &self.body else { return Ok((ALL_TIME, 0)) };
        let tape = tape.borrow_dependent();
        let times = tape.start_of_last(events)..=u64::MAX;
        let mut kept = 0;
        self.windows(times.clone(), |_, window| {
            kept += window.events().len() as u64;
            Ok(())
        })?;
        Ok((times, tape.event_count().saturating_sub(kept)))
    }

    /// Shows `visit` the events that touch `times`. A tape comes in many windows, a trace in one.
    pub fn windows(
        &self,
        times: RangeInclusive<u64>,
        visit: impl FnMut(&Dictionary, &Window) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.try_windows(times, Builder::default(), visit)
    }

    pub(crate) fn try_windows<E: From<Error>>(
        &self,
        times: RangeInclusive<u64>,
        builder: Builder,
        mut visit: impl FnMut(&Dictionary, &Window) -> Result<(), E>,
    ) -> Result<(), E> {
        let (dictionary, window) = match &self.body {
            Body::Trace(trace) => (trace.dictionary(), trace.window()),
            Body::Whole(parts) => (&parts.1, &parts.2),
            Body::Tape(tape) => return self.play(tape, times, builder, visit),
        };
        if times == ALL_TIME {
            return visit(dictionary, window);
        }
        let touches = |start, end| start <= *times.end() && end >= *times.start();
        let mut part = window.clone();
        part.retain(touches, |event, _| touches(event.start, event.end));
        visit(dictionary, &part)
    }

    /// Another thread decodes and builds the next window while this one is being visited.
    fn play<E: From<Error>>(
        &self,
        tape: &MappedTape,
        times: RangeInclusive<u64>,
        builder: Builder,
        mut visit: impl FnMut(&Dictionary, &Window) -> Result<(), E>,
    ) -> Result<(), E> {
        let (sender, windows) = mpsc::sync_channel(1);
        let decode = move || {
            let mut follower = Follower::default();
            tape.borrow_dependent().owned_windows(times, builder, |dictionary, window| {
                tape.release();
                // Once the visitor has stopped, nobody looks at this error.
                let is_sent = sender.send((follower.news(dictionary), window)).is_ok();
                is_sent.then_some(()).ok_or(tape::Error::Io(ErrorKind::Interrupted.into()))
            })
        };
        thread::scope(|scope| {
            let failed = |cause: Cause| E::from(cause.at(&self.path));
            let decoder = thread::Builder::new().spawn_scoped(scope, decode);
            let decoder = decoder.map_err(|error| failed(error.into()))?;
            let mut dictionary = Dictionary::default();
            for (news, window) in windows {
                news.add_to(&mut dictionary);
                visit(&dictionary, &window)?;
            }
            let decoded = decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            decoded.map_err(|error| failed(error.into()))
        })
    }
}
