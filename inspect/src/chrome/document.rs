//! The outline of a trace: its top-level keys, and the list of events, which is parsed in parallel.

use std::io::Read;

use rayon::prelude::*;

use super::blocks::Blocks;
use super::collection::Collection;
use super::header::Header;
use super::json::{self, Event, Fault};
use super::value::Value;
use crate::Cause;

/// How much text one thread parses at a time.
const PIECE_BYTES: usize = 512 << 10;

/// What ends parsing early.
enum Stop {
    Cut,
    Failed(Cause),
}

impl<E: Into<Cause>> From<E> for Stop {
    fn from(cause: E) -> Stop {
        Stop::Failed(cause.into())
    }
}

struct Document<R> {
    blocks: Blocks<R>,
    header: Header,
    collection: Collection,
    has_events_key: bool,
}

pub(super) fn parse(text: impl Read + Send) -> Result<(Header, Collection), Cause> {
    let mut document = Document {
        blocks: Blocks::new(text),
        header: Header::default(),
        collection: Collection::default(),
        has_events_key: false,
    };
    let outcome = document.top_level();
    let Document { blocks, mut header, collection, has_events_key } = document;
    if header.is_paddles() {
        return Err(Cause::Unsupported("a trace of Paddle's profiler"));
    }
    // In our own traces, a program or a GPU can have any name.
    if collection.is_xprofs && !header.is_ours() {
        return Err(Cause::Unsupported("an xprof trace, from JAX or TensorFlow"));
    }
    let is_trace = has_events_key || collection.has_phases;
    let refuse = |reason: &str| Err(Cause::NotATrace(reason.to_owned()));
    match outcome {
        Err(Stop::Failed(Cause::Malformed { offset, reason })) if !is_trace => {
            refuse(&format!("as JSON it fails at byte {offset}: {reason}"))
        }
        Err(Stop::Failed(cause)) => Err(cause),
        Err(Stop::Cut) if !is_trace => refuse("it ends before any trace event"),
        Ok(()) if !is_trace => refuse("it is JSON with no `traceEvents`"),
        _ => {
            header.cut = outcome.is_err() || blocks.was_cut();
            Ok((header, collection))
        }
    }
}

impl<R: Read + Send> Document<R> {
    fn top_level(&mut self) -> Result<(), Stop> {
        if self.peek()? == b'[' {
            self.events()?;
        } else {
            self.object()?;
        }
        match self.blocks.peek()? {
            None => Ok(()),
            Some(_) => Err(self.blocks.malformed(0, "more text follows the end").into()),
        }
    }

    fn object(&mut self) -> Result<(), Stop> {
        self.expect(b'{')?;
        while self.peek()? != b'}' {
            let key = self.value()?;
            self.expect(b':')?;
            if Value(&key).bare() == b"traceEvents" {
                self.has_events_key = true;
                self.events()?;
            } else {
                let value = self.value()?;
                self.header.set(Value(&key), value);
            }
            if self.peek()? != b'}' {
                self.expect(b',')?;
            }
        }
        self.expect(b'}')
    }

    fn events(&mut self) -> Result<(), Stop> {
        self.expect(b'[')?;
        loop {
            let (length, fault) =
                self.blocks.with_text(|text| parse_in_pieces(text, &mut self.collection))?;
            self.blocks.consume(length);
            match fault {
                Some(fault) => self.recover(fault)?,
                None => return self.expect(b']'),
            }
        }
    }

    fn value(&mut self) -> Result<Vec<u8>, Stop> {
        self.peek()?;
        loop {
            match json::value(self.blocks.text()).map(|value| value.0.to_vec()) {
                Ok(value) => {
                    self.blocks.consume(value.len());
                    return Ok(value);
                }
                Err(fault) => self.recover(fault)?,
            }
        }
    }

    /// Gets more text, if that is all that is wrong.
    fn recover(&mut self, fault: Fault) -> Result<(), Stop> {
        match fault {
            Fault::Incomplete if self.blocks.extend()? => Ok(()),
            Fault::Incomplete => Err(Stop::Cut),
            Fault::Malformed { offset, reason } => {
                Err(self.blocks.malformed(offset, reason).into())
            }
        }
    }

    fn peek(&mut self) -> Result<u8, Stop> {
        self.blocks.peek()?.ok_or(Stop::Cut)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Stop> {
        if self.peek()? != byte {
            return Err(self.blocks.malformed(0, format!("expected `{}`", byte as char)).into());
        }
        self.blocks.consume(1);
        Ok(())
    }
}

/// Parses events as far as it can. Returns where it stopped, and why unless the list ends there.
///
/// Where an event begins is known only by parsing up to it. So each piece starts at a guess, and
/// counts only if the parsing before it arrives at just that byte.
fn parse_in_pieces(text: &[u8], collection: &mut Collection) -> (usize, Option<Fault>) {
    let mut starts = vec![0];
    starts.extend((PIECE_BYTES..text.len()).step_by(PIECE_BYTES).filter_map(|from| {
        Some(from + likely_event(&text[from..text.len().min(from + PIECE_BYTES)])?)
    }));
    let end_of = |piece: usize| starts.get(piece + 1).copied().unwrap_or(usize::MAX);
    let guessed: Vec<_> = (starts.par_iter().enumerate())
        .map(|(piece, &start)| {
            let mut found = Collection::default();
            (parse_events(text, start, end_of(piece), &mut found), found)
        })
        .collect();

    let mut position = 0;
    for (piece, (outcome, found)) in guessed.into_iter().enumerate() {
        let fault;
        (position, fault) = if position == starts[piece] {
            collection.append(found);
            outcome
        } else {
            parse_events(text, position, end_of(piece), collection)
        };
        if fault.is_some() {
            return (position, fault);
        }
    }
    (position, None)
}

/// The first `{` that follows `},`.
fn likely_event(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', text).find(|&brace| {
        let before = text[..brace].trim_ascii_end().strip_suffix(b",");
        before.is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
    })
}

/// Stops at the first event that begins at or after `end`, at the end of the list, or at a fault.
fn parse_events(
    text: &[u8],
    mut position: usize,
    end: usize,
    collection: &mut Collection,
) -> (usize, Option<Fault>) {
    let mut event = Event::default();
    loop {
        // Traces that are written as a stream have spare commas.
        while let Some(b',' | b' ' | b'\n' | b'\r' | b'\t') = text.get(position) {
            position += 1;
        }
        if position >= end || text.get(position) == Some(&b']') {
            return (position, None);
        }
        match event.parse(&text[position..]).and_then(|n| collection.add(&event).map(|()| n)) {
            Ok(length) => position += length,
            Err(fault) => return (position, Some(fault)),
        }
    }
}
