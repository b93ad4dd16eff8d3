use std::cell::Cell;
use std::ops::Deref;

use serde::Serialize;

thread_local! {
    /// The last fields' memory, so that a warm thread allocates nothing.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The keys and values of one span, for [`SpanGuard::begin`](crate::SpanGuard::begin).
///
/// ```
/// use kerntape::{Fields, SpanGuard, SpanKind};
///
/// let fields = Fields::new().with("batch", &7).with("split", "train");
/// let _span = SpanGuard::begin(SpanKind::Dataloader, "load", fields);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Fields {
    /// Empty, or a JSON object without its closing brace.
    json: Vec<u8>,
}

impl Fields {
    /// No fields.
    #[inline]
    pub fn new() -> Fields {
        Fields::default()
    }

    /// Adds one. A value that JSON cannot hold is replaced by the reason.
    #[must_use]
    pub fn with<T: Serialize + ?Sized>(mut self, key: &str, value: &T) -> Fields {
        if self.json.is_empty() {
            self.json = SPARE.try_with(Cell::take).unwrap_or_default();
        }
        self.json.push(if self.json.is_empty() { b'{' } else { b',' });
        self.push(key);
        self.json.push(b':');
        self.push(value);
        self
    }

    #[inline]
    pub(crate) fn into_json(mut self) -> Option<Json> {
        (!self.json.is_empty()).then(|| {
            self.json.push(b'}');
            Json(String::from_utf8(self.json).unwrap_or_default())
        })
    }

    fn push<T: Serialize + ?Sized>(&mut self, value: &T) {
        let before = self.json.len();
        if let Err(error) = serde_json::to_writer(&mut self.json, value) {
            self.json.truncate(before);
            self.push(error.to_string().as_str());
        }
    }
}

pub(crate) struct Json(String);

impl Deref for Json {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Drop for Json {
    fn drop(&mut self) {
        self.0.clear();
        let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0).into_bytes()));
    }
}
