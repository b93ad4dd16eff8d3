//! JSON values that are still text, and are decoded only when asked for.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// The text of one well-formed value, or nothing for a missing one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn is_null(self) -> bool {
        matches!(self.0, b"" | b"null")
    }

    pub fn is_not_finite(self) -> bool {
        matches!(self.0, b"NaN" | b"Infinity" | b"-Infinity")
    }

    /// A string without its quotes and with its escapes as they are. Any other value as written.
    #[inline]
    pub fn bare(self) -> &'a [u8] {
        match self.0 {
            [b'"', inner @ .., b'"'] => inner,
            other => other,
        }
    }

    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let bare = if self.is_null() { b"" } else { self.bare() };
        match str::from_utf8(bare) {
            Ok(plain) if memchr::memchr(b'\\', bare).is_none() => plain.into(),
            _ => self.parse::<String>().map_or_else(|_| String::from_utf8_lossy(bare), Cow::from),
        }
    }

    /// A string's content, or any other value as [`Value::write_compact`] has it.
    pub fn compact_text(self) -> Cow<'a, str> {
        if self.0.starts_with(b"\"") {
            return self.text();
        }
        let mut text = String::new();
        self.write_compact(&mut text);
        text.into()
    }

    /// As strict JSON without white space. Numbers keep their digits.
    pub fn write_compact(self, out: &mut String) {
        let mut rest = self.0;
        while let Some(&first) = rest.first() {
            let mut is_escaped = false;
            let ends_token = |&byte: &u8| match first {
                b'"' => {
                    let ends = !is_escaped && byte == b'"';
                    is_escaped = !is_escaped && byte == b'\\';
                    ends
                }
                _ => b",:[]{} \t\r\n".contains(&byte),
            };
            let length = match first {
                b'"' => rest[1..].iter().position(ends_token).map_or(rest.len(), |inner| inner + 2),
                _ => rest.iter().position(ends_token).unwrap_or(rest.len()).max(1),
            };
            let token = Value(&rest[..length]);
            rest = &rest[length..];
            match str::from_utf8(token.0) {
                Ok(plain) if !plain.contains('\\') && !token.is_not_finite() => {
                    out.push_str(plain.trim_ascii())
                }
                _ => out.push_str(&serde_json::Value::from(token.text()).to_string()),
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(self) -> serde_json::Result<T> {
        serde_json::from_str(&String::from_utf8_lossy(self.0))
    }

    /// Also of a number in quotes.
    #[inline]
    pub fn integer(self) -> Option<i128> {
        scaled(self.bare(), 0)
    }

    /// Of a number of microseconds.
    #[inline]
    pub fn nanoseconds(self) -> Option<i128> {
        scaled(self.bare(), 3)
    }

    /// Of a list such as `[8, 1, 1]`. Unknown sides are 0.
    pub fn sides(self) -> [u32; 3] {
        let [b'[', list @ .., b']'] = self.bare() else { return [0; 3] };
        let mut sides = list.split(|&byte| byte == b',');
        [(); 3].map(|()| sides.next().and_then(|n| scaled(n.trim_ascii(), 0)).unwrap_or(0) as u32)
    }
}

/// A decimal number times `10^places`, to the nearest integer. A float would lose nanoseconds.
#[inline]
fn scaled(number: &[u8], places: u32) -> Option<i128> {
    let (whole, rest) = digits(number);
    let whole_digits = number.len() - rest.len();
    if whole_digits > 0 && whole_digits + places as usize <= 19 {
        let whole = whole * 10u64.pow(places);
        match rest {
            [] => return Some(whole.into()),
            [b'.', fraction @ ..] if fraction.len() <= places as usize => {
                if let (part, []) = digits(fraction) {
                    return Some((whole + part * 10u64.pow(places - fraction.len() as u32)).into());
                }
            }
            _ => {}
        }
    }
    if number.is_empty() { None } else { scaled_in_any_notation(number, places) }
}

/// The value of the leading digits, which is right for up to 19 of them, and what follows.
#[inline]
fn digits(mut text: &[u8]) -> (u64, &[u8]) {
    let mut value = 0u64;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
        text = rest;
    }
    (value, text)
}

#[cold]
fn scaled_in_any_notation(number: &[u8], places: u32) -> Option<i128> {
    /// Far past any time or size, and safe to add up in 128 bits.
    const MOST_DIGITS: i64 = 30;
    let number = str::from_utf8(number).ok()?;
    let (sign, number) = number.strip_prefix('-').map_or((1, number), |rest| (-1, rest));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?) + i64::from(places);
    if whole.is_empty() || !all().all(|byte| byte.is_ascii_digit()) || kept > MOST_DIGITS {
        return None;
    }
    // With one digit more, to round by.
    let tenths = (all().chain(std::iter::repeat(b'0')).take((kept + 1).max(0) as usize))
        .fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
    Some(sign * ((tenths + 5) / 10))
}

#[cfg(test)]
mod tests {
    use super::Value;

    #[test]
    fn microseconds_in_any_notation_give_exact_nanoseconds() {
        for (text, expected) in [
            ("0", 0),
            ("2.72", 2720),
            ("1712195495505582.988", 1_712_195_495_505_582_988),
            ("18446744073709551.615", u64::MAX.into()),
            ("1.7121954955055829e+15", 1_712_195_495_505_582_900),
            ("5E-3", 5),
            ("1e-9", 0),
            ("2.2399999999999998", 2240),
            ("0.0004", 0),
            ("-1.5", -1500),
            ("\"12.5\"", 12_500),
        ] {
            assert_eq!(Value(text.as_bytes()).nanoseconds(), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "null", "NaN", "-Infinity", "\"1,5\"", "\"0x10\"", "\"-\"", "1e999", "[1]"]
        {
            assert_eq!(Value(text.as_bytes()).nanoseconds(), None, "{text}");
        }
    }
}
