//! JSON syntax. This is the only module that knows jiter.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::value::Value;

/// How many lists and objects may nest in a value. The limit is jiter's.
pub(super) const DEEPEST: usize = 200;

/// Why there is no value at the start of some text.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// More text might complete it.
    Incomplete,
    Malformed {
        offset: usize,
        reason: String,
    },
}

impl Fault {
    pub fn malformed(offset: usize, reason: impl ToString) -> Fault {
        Fault::Malformed { offset, reason: reason.to_string() }
    }
}

impl From<JiterError> for Fault {
    #[cold]
    fn from(error: JiterError) -> Fault {
        use JsonErrorType::*;
        match error.error_type {
            JiterErrorType::JsonError(
                EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue,
            ) => Fault::Incomplete,
            JiterErrorType::JsonError(RecursionLimitExceeded) => Fault::malformed(
                error.index,
                format!("lists and objects nest deeper than {DEEPEST}, which is the limit"),
            ),
            other => Fault::malformed(error.index, other),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Event<'a> {
    pub ph: Value<'a>,
    pub cat: Value<'a>,
    pub name: Value<'a>,
    pub pid: Value<'a>,
    pub tid: Value<'a>,
    pub ts: Value<'a>,
    pub dur: Value<'a>,
    /// Of an async event or a counter.
    pub id: Value<'a>,
    pub scope: Value<'a>,
    pub args: Vec<(&'a [u8], Value<'a>)>,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn arg(&self, key: &str) -> Value<'a> {
        let found = self.args.iter().find(|(name, _)| *name == key.as_bytes());
        found.map_or(Value::default(), |&(_, value)| value)
    }

    /// Becomes the event at the start of `text`, and returns its length.
    #[inline]
    pub fn parse(&mut self, text: &'a [u8]) -> Result<usize, Fault> {
        self.args.clear();
        *self = Event { args: std::mem::take(&mut self.args), ..Event::default() };
        let mut parser = Parser::new(text);
        let mut next = parser.first_key()?;
        while let Some(key) = next {
            match key {
                b"ph" => self.ph = parser.value()?,
                b"cat" => self.cat = parser.value()?,
                b"name" => self.name = parser.value()?,
                b"pid" => self.pid = parser.value()?,
                b"tid" => self.tid = parser.value()?,
                b"ts" => self.ts = parser.value()?,
                b"dur" => self.dur = parser.value()?,
                b"id" | b"id2" => self.id = parser.value()?,
                b"scope" => self.scope = parser.value()?,
                b"args" if parser.jiter.peek()? == Peek::Object => {
                    let mut next = parser.first_key()?;
                    while let Some(key) = next {
                        self.args.push((key, parser.value()?));
                        next = parser.next_key()?;
                    }
                }
                _ => _ = parser.value()?,
            }
            next = parser.next_key()?;
        }
        Ok(parser.jiter.current_index())
    }
}

/// The key or value of an object at the start of `text`.
pub(super) fn value(text: &[u8]) -> Result<Value<'_>, Fault> {
    let mut parser = Parser::new(text);
    let value = parser.value()?;
    let after = parser.jiter.current_index();
    match text[after..].trim_ascii_start().first() {
        None => Err(Fault::Incomplete),
        Some(b':' | b',' | b'}') => Ok(value),
        Some(_) => Err(Fault::malformed(after, "expected `:`, `,` or `}`")),
    }
}

/// Gives slices that outlive the call, which jiter's own do not.
struct Parser<'a> {
    text: &'a [u8],
    jiter: Jiter<'a>,
}

impl<'a> Parser<'a> {
    #[inline]
    fn new(text: &'a [u8]) -> Self {
        // Python writes NaN and Infinity.
        Parser { text, jiter: Jiter::new(text).with_allow_inf_nan() }
    }

    #[inline(always)]
    fn first_key(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        Ok(self.jiter.next_object_bytes()?.map(|key| within(self.text, key)))
    }

    #[inline(always)]
    fn next_key(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        Ok(self.jiter.next_key_bytes()?.map(|key| within(self.text, key)))
    }

    #[inline(always)]
    fn value(&mut self) -> Result<Value<'a>, Fault> {
        let peek = self.jiter.peek()?;
        let start = self.jiter.current_index();
        match peek {
            Peek::String => _ = self.jiter.known_bytes()?,
            _ if peek.is_num() => _ = self.jiter.known_number_bytes(peek)?,
            _ => self.jiter.known_skip(peek)?,
        }
        Ok(Value(self.jiter.slice_to_current(start)))
    }
}

/// `part` of `text`, with the lifetime of `text`.
#[inline(always)]
fn within<'a>(text: &'a [u8], part: &[u8]) -> &'a [u8] {
    &text[part.as_ptr().addr() - text.as_ptr().addr()..][..part.len()]
}
