//! The names and sentences of a page, each once, within a fixed number of bytes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analysis::labels::OTHER_NAMES;
use crate::wording::short_name;

/// Past the first, names are kept only in their short form. Past the second, new ones are not kept.
const WHOLE_NAMES_BYTES: usize = 400_000;
const MOST_BYTES: usize = 600_000;
const SHORT_LETTERS: usize = 90;
const MOST_LETTERS: usize = 600;

#[derive(Clone, Copy, Serialize)]
pub struct Text(usize);

/// Each entry is a text, and then any longer form of it.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Texts {
    entries: Vec<Vec<String>>,
    #[serde(skip)]
    names: FxHashMap<Arc<str>, Text>,
    #[serde(skip)]
    bytes: usize,
}

impl Default for Texts {
    fn default() -> Texts {
        Texts { entries: vec![vec![OTHER_NAMES.to_owned()]], names: FxHashMap::default(), bytes: 0 }
    }
}

impl Texts {
    pub fn name(&mut self, name: Arc<str>) -> Text {
        if let Some(&known) = self.names.get(&name) {
            return known;
        }
        let short = short_name(&name, SHORT_LETTERS);
        let whole = (*short != *name && self.bytes < WHOLE_NAMES_BYTES).then(|| clip(&name));
        let text = self.add([short].into_iter().chain(whole).collect());
        *self.names.entry(name).or_insert(text)
    }

    pub fn sentence(&mut self, sentence: &str) -> Text {
        self.add(vec![clip(sentence)])
    }

    fn add(&mut self, forms: Vec<String>) -> Text {
        if self.bytes >= MOST_BYTES {
            return Text(0);
        }
        self.bytes += forms.iter().map(|form| bytes_in_page(form)).sum::<usize>();
        self.entries.push(forms);
        Text(self.entries.len() - 1)
    }
}

fn clip(text: &str) -> String {
    let cut = text.char_indices().nth(MOST_LETTERS);
    cut.map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

/// At most, as a JSON string in a list, in which `<` is escaped too.
fn bytes_in_page(text: &str) -> usize {
    let is_escaped = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'<');
    text.len() + 5 * text.bytes().filter(is_escaped).count() + r#"[""],"#.len()
}
