//! Mends what Kineto and Paddle write in place of JSON: strings that were not escaped, C's `inf` and
//! `nan`, and values that are left out. It is tried only where parsing has failed.

use super::json::{DEEPEST, Fault};

/// A name that holds one of these has run past its end.
const EVENT_KEYS: [&[u8]; 7] =
    [b"\"ph\"", b"\"ts\"", b"\"dur\"", b"\"cat\"", b"\"pid\"", b"\"tid\"", b"\"args\""];

/// The value at the start of `text` as JSON, and its length in `text`. If it is past mending, `fault`.
pub(super) fn repair(text: &[u8], fault: &Fault) -> Result<(Vec<u8>, usize), Fault> {
    if matches!(fault, Fault::Incomplete) {
        return Err(Fault::Incomplete);
    }
    let mut repair = Repair { text, position: 0, out: Vec::new(), ran_into: None };
    match repair.value(Within::Object(b""), 0) {
        Some(()) => Ok((repair.out, repair.position)),
        None => Err(repair.ran_into.unwrap_or_else(|| fault.clone())),
    }
}

struct Repair<'a> {
    text: &'a [u8],
    position: usize,
    out: Vec<u8>,
    /// The end of the text, or a zero byte, if a decision depended on what lies past it.
    ran_into: Option<Fault>,
}

#[derive(Clone, Copy)]
enum Within<'a> {
    /// Under this key.
    Object(&'a [u8]),
    List,
}

impl<'a> Repair<'a> {
    fn value(&mut self, within: Within, depth: usize) -> Option<()> {
        match self.peek()? {
            b'{' | b'[' if depth > DEEPEST => None,
            b'{' => self.members(b'}', |repair| {
                let key = repair.past_key(repair.position)?;
                let text = &repair.text[repair.position..key];
                repair.out.extend_from_slice(text);
                repair.position = key;
                repair.value(Within::Object(text.trim_ascii_start()), depth + 1)
            }),
            b'[' => self.members(b']', |repair| repair.value(Within::List, depth + 1)),
            b'"' => self.string(within, depth),
            b',' | b'}' if matches!(within, Within::Object(_)) => {
                self.out.extend_from_slice(b"null");
                Some(())
            }
            _ => self.word(),
        }
    }

    fn members(&mut self, closing: u8, member: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        self.copy_byte();
        while self.peek()? != closing {
            member(self)?;
            match self.peek()? {
                b',' => self.copy_byte(),
                byte if byte == closing => {}
                _ => return None,
            }
        }
        self.copy_byte();
        Some(())
    }

    fn word(&mut self) -> Option<()> {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let end = self.find(self.position, |byte| !is_part(&byte))?;
        self.past_space(end)?;
        let word = &self.text[self.position..end];
        self.position = end;
        self.out.extend_from_slice(match word {
            b"" => return None,
            b"nan" | b"-nan" => b"NaN",
            b"inf" => b"Infinity",
            b"-inf" => b"-Infinity",
            other => other,
        });
        Some(())
    }

    /// If it is no JSON string, all of it is taken as it stands.
    fn string(&mut self, within: Within, depth: usize) -> Option<()> {
        let is_name = matches!(within, Within::Object(key) if key.starts_with(b"\"name\""));
        let end = (is_name && depth == 1).then(|| self.end_before_pid()).flatten();
        let end = end.or_else(|| self.end_of_string(within, is_name, depth))?;
        let quoted = String::from_utf8_lossy(&self.text[self.position..=end]);
        match serde_json::from_str::<String>(&quoted) {
            Ok(_) => self.out.extend_from_slice(quoted.as_bytes()),
            Err(_) => serde_json::to_writer(&mut self.out, &quoted[1..quoted.len() - 1]).ok()?,
        }
        self.position = end + 1;
        Some(())
    }

    /// Both writers put the pid after an event's name, which can itself look like JSON.
    fn end_before_pid(&mut self) -> Option<usize> {
        let mut quote = self.position;
        loop {
            quote = self.find(quote + 1, |byte| byte == b'"')?;
            let next = self.text[quote + 1..].trim_ascii_start().strip_prefix(b",");
            if next.is_some_and(|next| next.trim_ascii_start().starts_with(b"\"pid\":")) {
                return Some(quote);
            }
            if self.is_event_key(quote) {
                return None;
            }
        }
    }

    /// The first quote that is followed by what follows a value.
    fn end_of_string(&mut self, within: Within, is_name: bool, depth: usize) -> Option<usize> {
        let mut quote = self.position;
        loop {
            quote = self.find(quote + 1, |byte| byte == b'"')?;
            let backslashes = self.text[..quote].iter().rev().take_while(|&&byte| byte == b'\\');
            let is_escaped = backslashes.count() % 2 == 1;
            let next = self.past_space(quote + 1)?;
            let ends = match (self.text[next], within) {
                (b',', Within::Object(_)) => self.past_key(next + 1).is_some(),
                (b'}', Within::Object(_)) if depth == 0 => true,
                (b'}', Within::Object(_)) if !is_escaped => {
                    let after = self.past_space(next + 1);
                    after.is_none_or(|after| b",}]".contains(&self.text[after]))
                }
                (b',' | b']', Within::List) => !is_escaped,
                _ => false,
            };
            let has_run_on = match is_name {
                true => self.is_event_key(quote),
                false => !is_escaped && (depth == 1 || self.text[next] == b':'),
            };
            if ends || has_run_on {
                return ends.then_some(quote);
            }
        }
    }

    fn is_event_key(&self, quote: usize) -> bool {
        let colon_follows = |rest: &[u8]| rest.trim_ascii_start().starts_with(b":");
        EVENT_KEYS
            .iter()
            .any(|key| self.text[quote..].strip_prefix(*key).is_some_and(colon_follows))
    }

    /// The position after the colon, if there is a key at `from`.
    fn past_key(&mut self, from: usize) -> Option<usize> {
        let opening = self.past_space(from).filter(|&at| self.text[at] == b'"')?;
        let closing = self.find(opening + 1, |byte| byte == b'"')?;
        self.past_space(closing + 1).filter(|&at| self.text[at] == b':').map(|colon| colon + 1)
    }

    fn peek(&mut self) -> Option<u8> {
        self.position = self.past_space(self.position)?;
        Some(self.text[self.position])
    }

    fn copy_byte(&mut self) {
        self.out.push(self.text[self.position]);
        self.position += 1;
    }

    fn past_space(&mut self, from: usize) -> Option<usize> {
        self.find(from, |byte| !byte.is_ascii_whitespace())
    }

    fn find(&mut self, from: usize, is_it: impl Fn(u8) -> bool) -> Option<usize> {
        let found = self.text[from..].iter().position(|&byte| byte == 0 || is_it(byte));
        self.ran_into = Some(match found.map(|length| from + length) {
            Some(at) if self.text[at] != 0 => return Some(at),
            Some(zero) => Fault::malformed(zero, "a zero byte, which no text has"),
            None => Fault::Incomplete,
        });
        None
    }
}
