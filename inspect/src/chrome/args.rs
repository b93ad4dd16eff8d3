//! The args that have no field of their own in our events, as the text of a JSON object.

use std::cell::Cell;

use trace_model::{Dictionary, NameId};

use super::figures::Figures;
use super::json::Event;
use super::value::Value;

/// An event's args, which remember which of them have been taken.
pub(super) struct Args<'a> {
    args: Vec<(&'a [u8], Value<'a>, Cell<bool>)>,
}

impl<'a> Args<'a> {
    pub fn of(event: &Event<'a>) -> Args<'a> {
        Args { args: event.args.iter().map(|&(key, value)| (key, value, false.into())).collect() }
    }

    pub fn take(&self, key: &str) -> Value<'a> {
        let mut found = Value::default();
        for (_, value, is_taken) in self.args.iter().filter(|(own, ..)| *own == key.as_bytes()) {
            is_taken.set(true);
            found = *value;
        }
        found
    }

    /// 0 if it is missing. Signed and wider numbers wrap, as they do in CUPTI.
    pub fn number(&self, key: &str) -> u64 {
        self.take(key).integer().unwrap_or(0) as u64
    }

    /// An arg of that name outranks it.
    pub fn add(&mut self, key: &'static str, value: Value<'a>) {
        self.args.push((key.as_bytes(), value, value.is_null().into()));
    }

    /// Those not taken, by key and without white space, so that a file's layout changes nothing.
    pub fn rest(&self, dictionary: &mut Dictionary) -> Option<NameId> {
        let mut rest: Vec<_> = self.args.iter().filter(|(.., is_taken)| !is_taken.get()).collect();
        rest.sort_by_key(|(key, ..)| *key);
        rest.dedup_by_key(|(key, ..)| *key);
        let mut text = String::new();
        for (key, value, _) in rest {
            text.push(if text.is_empty() { '{' } else { ',' });
            Value(&[b"\"", *key, b"\""].concat()).write_compact(&mut text);
            text.push(':');
            value.write_compact(&mut text);
        }
        close(text, dictionary)
    }
}

pub(super) fn with_serial_numbers(
    args: Option<NameId>,
    figures: &Figures,
    dictionary: &mut Dictionary,
) -> Option<NameId> {
    let members = args.and_then(|id| dictionary[id].strip_suffix('}')).filter(|text| *text != "{");
    let mut text = members.unwrap_or_default().to_owned();
    let length = text.len();
    for (key, value) in figures.serial_numbers() {
        text.extend([if text.is_empty() { "{\"" } else { ",\"" }, key, "\":"]);
        value.write_compact(&mut text);
    }
    if text.len() == length { args } else { close(text, dictionary) }
}

fn close(members: String, dictionary: &mut Dictionary) -> Option<NameId> {
    (!members.is_empty()).then(|| dictionary.name(&(members + "}")))
}
