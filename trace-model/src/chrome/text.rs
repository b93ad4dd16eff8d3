//! The bytes of trace events. Every event begins with the comma that ends the one before.

use std::io::{self, Write};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::INFERRED;
use crate::UNFINISHED;

/// `,"cat":…,"name":…,"args":{…` with the args left open, so that numbers can follow.
pub(super) struct Template(Box<str>);

impl Template {
    /// `args` is an object. Unless it has a key, only the closing braces may follow.
    pub fn new(category: &str, name: &str, args: &Value) -> Template {
        let (category, name) = (Value::from(category), Value::from(name));
        let mut text = format!(",\"cat\":{category},\"name\":{name},\"args\":{args}");
        text.pop();
        Template(text.into())
    }

    /// Steps can be many, and this has nothing to escape.
    pub fn of_inferred_step(number: u64) -> Template {
        let name = format_args!(r#""name":"ProfilerStep#{number}""#);
        Template(format!(r#","cat":"user_annotation",{name},"args":{{"{INFERRED}":true"#).into())
    }

    pub fn counted(self, bytes: &mut usize) -> Template {
        *bytes += self.0.len();
        self
    }
}

/// `json`, if it is one object.
fn object(json: &str) -> Option<&str> {
    (json.trim().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok())
        .then(|| json.trim())
}

/// They get a key of their own, so that none can pass for one of our args. Those that were args in
/// another tool's trace stay args where they can, as its readers look for them there.
pub(super) fn fields_as_args(json: &str, were_args: bool) -> Box<str> {
    const OUR_KEYS: [&str; 4] = ["\"type\"", "\"thread\"", "\"fields\"", "\"input_shapes\""];
    let object = object(json);
    let members = object.map(|object| object[1..object.len() - 1].trim());
    let may_be_args = |members: &&str| {
        were_args && !members.is_empty() && !OUR_KEYS.iter().any(|key| members.contains(key))
    };
    match (members.filter(may_be_args), object) {
        (Some(members), _) => members.into(),
        (_, Some(object)) => ["\"fields\":", object].concat().into(),
        (_, None) => format!("\"fields\":{}", Value::from(json)).into(),
    }
}

pub(super) struct Text {
    bytes: Vec<u8>,
    base: u64,
}

impl Text {
    pub fn new(base: u64) -> Text {
        Text { bytes: Vec::new(), base }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn json(&mut self, value: &Value) {
        serde_json::to_writer(&mut self.bytes, value).expect("a value always goes into a vector");
    }

    #[inline]
    pub fn number(&mut self, key: &[u8], number: u64) {
        self.push(key);
        self.push(itoa::Buffer::new().format(number).as_bytes());
    }

    /// Up to its open args. One with no end begins and never ends, as it must not get a length.
    #[inline]
    pub fn slice(&mut self, template: &Template, place: &str, start: u64, end: u64) {
        self.push(if end == UNFINISHED { b",\n{\"ph\":\"B\"" } else { b",\n{\"ph\":\"X\"" });
        self.place_and_time(place, start);
        if end != UNFINISHED {
            self.microseconds(b",\"dur\":", end.saturating_sub(start));
        }
        self.push(template.0.as_bytes());
    }

    /// On an extra lane the `tid` is made up, so the args name the thread.
    #[inline]
    pub fn end_host_slice(&mut self, thread: u64, lane: u32) {
        if lane > 0 {
            self.next_arg();
            self.number(b"\"thread\":", thread);
        }
        self.push(b"}}");
    }

    /// `members` is what [`fields_as_args`] made.
    #[inline]
    pub fn fields(&mut self, members: &str) {
        self.next_arg();
        self.push(members.as_bytes());
    }

    /// Viewers draw each arg as a series, so here the fields are the args.
    pub fn counter(&mut self, template: &Template, place: &str, time: u64, fields: Option<&str>) {
        self.push(b",\n{\"ph\":\"C\"");
        self.place_and_time(place, time);
        self.push(template.0.as_bytes());
        self.push(&fields.and_then(object).unwrap_or("{}").as_bytes()[1..]);
        self.push(b"}");
    }

    fn next_arg(&mut self) {
        if self.bytes.last() != Some(&b'{') {
            self.push(b",");
        }
    }

    /// Up to its open args.
    pub fn instant(&mut self, template: &Template, place: &str, time: u64) {
        self.push(b",\n{\"ph\":\"i\",\"s\":\"t\"");
        self.place_and_time(place, time);
        self.push(template.0.as_bytes());
    }

    #[inline]
    pub fn flow(&mut self, opening: &[u8], id: u64, place: &str, time: u64) {
        self.push(opening);
        self.number(b",\"id\":", id);
        self.place_and_time(place, time);
        self.push(b",\"cat\":\"ac2g\",\"name\":\"ac2g\"}");
    }

    #[inline]
    fn place_and_time(&mut self, place: &str, time: u64) {
        self.push(place.as_bytes());
        match time.checked_sub(self.base) {
            Some(offset) => self.microseconds(b",\"ts\":", offset),
            None => self.microseconds(b",\"ts\":-", self.base - time),
        }
    }

    #[inline]
    fn microseconds(&mut self, key: &[u8], nanoseconds: u64) {
        self.number(key, nanoseconds / 1000);
        let rest = (nanoseconds % 1000) as u32;
        let digit = |unit: u32| b'0' + (rest / unit % 10) as u8;
        self.push(&[b'.', digit(100), digit(10), digit(1)]);
    }
}
