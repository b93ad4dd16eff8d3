//! What every reader of a whole file gives.

use std::io::Read;

use trace_model::{Dictionary, Events, ProcessInfo, Producer};

use crate::format::Format;
use crate::source::Source;
use crate::{Cause, chrome, conventions, nsys, paddle};

/// One process of a trace.
#[derive(Debug, Default)]
pub struct Process {
    pub info: ProcessInfo,
    pub dictionary: Dictionary,
    /// In no promised order.
    pub events: Events,
    /// Whether kerntape wrote the file.
    pub is_ours: bool,
}

/// How much of a trace to take in. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// A reader may leave out the host's events and the waits, where that saves it time.
    DeviceWork,
    /// All events, without the args that only number them. The rest repeat, and take little room.
    #[default]
    Events,
    AllArgs,
}

/// The processes in a trace of any format but the tape's, by ascending pid. There is at least one.
pub fn read(bytes: impl Read + Send, keep: Keep) -> Result<Vec<Process>, Cause> {
    of_source(Source::new(bytes)?, keep)
}

pub(crate) fn of_source(source: Source, keep: Keep) -> Result<Vec<Process>, Cause> {
    match source.format {
        Format::Json => chrome::parse(source, keep),
        Format::Sqlite => nsys::read(source, keep),
        Format::PaddleDump => paddle::read(source).map(|process| vec![process]),
        Format::Tape => Err(Cause::Unsupported("a tape, which `open` reads")),
    }
}

impl Process {
    /// Fills in what another tool's file does not state.
    pub(crate) fn recorded_by(mut self, producer: Producer) -> Process {
        self.info.producer = Some(producer);
        self.info.start_ns = self.events.time_range().map_or(0, |(start, _)| start);
        conventions::classify(&mut self.events.spans, &self.dictionary);
        self
    }
}
