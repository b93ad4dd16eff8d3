//! The outline of a trace: its top-level keys, and the list of events.

use trace_model::Dictionary;

use super::blocks::Blocks;
use super::collection::Collection;
use super::header::Header;
use super::json::{self, Fault};
use super::pieces::Parser;
use super::repair::repair;
use super::value::Value;
use crate::source::Source;
use crate::{Cause, Keep};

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

struct Document<'a> {
    blocks: Blocks<'a>,
    header: Header,
    parser: Parser,
    has_events_key: bool,
}

pub(super) fn parse(source: Source, keep: Keep) -> Result<(Header, Dictionary, Collection), Cause> {
    let mut document = Document {
        blocks: Blocks::new(source),
        header: Header::default(),
        parser: Parser::new(keep),
        has_events_key: false,
    };
    let outcome = match document.top_level() {
        Err(Stop::Failed(Cause::Malformed { offset, .. }))
            if document.blocks.ends_in_zeros(offset)? =>
        {
            Err(Stop::Cut)
        }
        outcome => outcome,
    };
    let Document { blocks, mut header, parser, has_events_key } = document;
    let Parser { dictionary, collection, .. } = parser;
    let is_trace = has_events_key || collection.has_phases;
    let refuse = |reason: &str| Err(Cause::NotATrace(reason.to_owned()));
    match outcome {
        Err(Stop::Failed(Cause::Malformed { offset, reason })) if !is_trace => {
            refuse(&format!("as JSON it fails at byte {offset}: {reason}"))
        }
        Err(Stop::Failed(cause)) => Err(cause),
        Err(Stop::Cut) if !is_trace => refuse("it ends before any trace event"),
        Ok(()) if !is_trace => Err(Cause::OtherContent("JSON with no `traceEvents`")),
        _ => {
            header.cut = outcome.is_err() || blocks.was_cut();
            Ok((header, dictionary, collection))
        }
    }
}

impl Document<'_> {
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
                self.header.set(Value(&key), Value(&value));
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
            let (length, fault) = self.blocks.with_text(|text| self.parser.parse(text))?;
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
            let text = self.blocks.text();
            let outcome = match json::value(text) {
                Ok(Value(value)) => Ok((value.to_vec(), value.len())),
                Err(fault) => repair(text, &fault).and_then(|(mut mended, length)| {
                    mended.push(b',');
                    Ok((json::value(&mended).map_err(|_| fault)?.0.to_vec(), length))
                }),
            };
            match outcome {
                Ok((value, length)) => {
                    self.blocks.consume(length);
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
