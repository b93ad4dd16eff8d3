//! Parses a stretch of the list of events, in pieces on all cores.

use parking_lot::Mutex;
use rayon::prelude::*;
use trace_model::{Dictionary, Renumbering};

use super::args::Args;
use super::class::Class;
use super::collection::Collection;
use super::figures::{Figure, Figures};
use super::json::{Event, Fault};
use super::patterns::Patterns;
use super::shape::{Context, Shape};
use super::{paddle, repair};
use crate::Keep;

/// How much text one thread parses at a time.
const PIECE_BYTES: usize = 256 << 10;

/// Where parsing stopped, and why unless the list or the piece ends there.
type Stop = (usize, Option<Fault>);

pub(super) struct Parser {
    pub dictionary: Dictionary,
    pub collection: Collection,
    /// One for each thread.
    workers: Vec<Mutex<Worker>>,
}

#[derive(Default)]
struct Worker {
    keep: Keep,
    patterns: Patterns,
    dictionary: Dictionary,
    /// From its dictionary to the parser's.
    renumbering: Renumbering,
}

impl Parser {
    pub fn new(keep: Keep) -> Parser {
        let worker = |_| Mutex::new(Worker { keep, ..Worker::default() });
        let workers = (0..rayon::current_num_threads()).map(worker).collect();
        Parser { dictionary: Dictionary::default(), collection: Collection::default(), workers }
    }

    /// Parses events as far as it can.
    ///
    /// Where an event begins is known only by parsing up to it. So each piece starts at a guess, and
    /// counts only if the parsing before it arrives at just that byte.
    pub fn parse(&mut self, text: &[u8]) -> Stop {
        let mut starts = vec![0];
        starts.extend((PIECE_BYTES..text.len()).step_by(PIECE_BYTES).filter_map(|from| {
            Some(from + likely_event(&text[from..text.len().min(from + PIECE_BYTES)])?)
        }));
        let parse = |piece: usize, start| {
            let worker = rayon::current_thread_index().unwrap_or(0) % self.workers.len();
            let end = starts.get(piece + 1).copied().unwrap_or(usize::MAX);
            let mut found = Collection::default();
            (self.workers[worker].lock().parse(text, start, end, &mut found), worker, found)
        };
        let guessed: Vec<_> = (starts.par_iter().with_max_len(1).enumerate())
            .map(|(piece, &start)| parse(piece, start))
            .collect();

        let mut position = 0;
        for (piece, guess) in guessed.into_iter().enumerate() {
            let ((end, fault), worker, found) =
                if position == starts[piece] { guess } else { parse(piece, position) };
            let Worker { dictionary, renumbering, .. } = &mut *self.workers[worker].lock();
            self.collection.append(found, |events| {
                renumbering.apply(events, dictionary, &mut self.dictionary)
            });
            if fault.is_some() {
                return (end, fault);
            }
            position = end;
        }
        (position, None)
    }
}

/// The first `{` that follows `},`.
fn likely_event(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', text).find(|&brace| {
        let before = text[..brace].trim_ascii_end().strip_suffix(b",");
        before.is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
    })
}

impl Worker {
    /// Stops at the first event that begins at or after `end`, at the end of the list, or at a fault.
    fn parse(
        &mut self,
        text: &[u8],
        mut position: usize,
        end: usize,
        out: &mut Collection,
    ) -> Stop {
        let (mut event, mut figures) = (Event::default(), Figures::default());
        loop {
            // Traces that are written as a stream have spare commas.
            while let Some(b',' | b' ' | b'\n' | b'\r' | b'\t') = text.get(position) {
                position += 1;
            }
            if position >= end || text.get(position) == Some(&b']') {
                return (position, None);
            }
            let rest = &text[position..];
            let outcome = match self.patterns.recognise(rest, &mut figures) {
                Some((shape, length)) => {
                    out.add(shape, &figures, self.keep, &mut self.dictionary).map(|()| length)
                }
                None => match event.parse(rest) {
                    Ok(length) => {
                        self.add(&rest[..length], &mut event, &mut figures, out).map(|()| length)
                    }
                    Err(fault) => self.add_repaired(rest, fault, out),
                },
            };
            match outcome {
                Ok(length) => position += length,
                Err(fault) => return (position, Some(fault)),
            }
        }
    }

    #[inline(never)]
    fn add<'a>(
        &mut self,
        text: &'a [u8],
        event: &mut Event<'a>,
        figures: &mut Figures<'a>,
        out: &mut Collection,
    ) -> Result<(), Fault> {
        let Worker { keep, patterns, dictionary, .. } = self;
        let class = Class::of(event);
        figures.take_from(event, class);
        let context = || Context {
            class,
            name: event.name.text(),
            args: Args::of(event),
            has_correlation: !figures.get(Figure::Correlation).is_null(),
            keep: *keep,
        };
        if paddle::is_paddles(event) {
            return paddle::add(event, context(), figures, dictionary, out);
        }
        let shape = patterns.learn(text, figures, || Shape::of(event, context(), dictionary));
        out.add(shape, figures, *keep, dictionary)
    }

    #[cold]
    fn add_repaired(
        &mut self,
        text: &[u8],
        fault: Fault,
        out: &mut Collection,
    ) -> Result<usize, Fault> {
        let (repaired, length) = repair::repair(text, &fault)?;
        let mut event = Event::default();
        event.parse(&repaired).map_err(|_| fault)?;
        self.add(&repaired, &mut event, &mut Figures::default(), out).map(|()| length)
    }
}
