//! The payload of a definitions chunk: a segment's next dictionary entries.

use serde::{Deserialize, Serialize, Serializer};

use super::chunk::{Chunk, MAX_RAW_BYTES};
use super::{Error, rows};
use crate::{Api, Dictionary, NameId, Work};

/// Of functions, and of works, in one chunk.
const MOST_ENTRIES: usize = 1 << 17;

#[derive(Deserialize)]
pub(super) struct Definitions<'a> {
    /// How many names, functions and works the segment had defined before.
    before: [usize; 3],
    #[serde(borrow)]
    pub names: Vec<&'a str>,
    pub apis: Vec<Api>,
    pub works: Vec<Work>,
}

impl<'a> Definitions<'a> {
    /// As many of the entries after `before` as go into one chunk.
    pub fn next(dictionary: &'a Dictionary, before: [usize; 3]) -> Self {
        let mut definitions =
            Definitions { before, names: Vec::new(), apis: Vec::new(), works: Vec::new() };
        let mut name_bytes = 0;
        for name in &dictionary.names[before[0]..] {
            name_bytes += name.len();
            if name_bytes > MAX_RAW_BYTES / 2 && !definitions.names.is_empty() {
                return definitions;
            }
            definitions.names.push(name);
        }
        definitions.apis.extend(dictionary.apis[before[1]..].iter().take(MOST_ENTRIES));
        definitions.works.extend(dictionary.works[before[2]..].iter().take(MOST_ENTRIES));
        definitions
    }
}

/// The args come last, and only if there are any.
impl Serialize for Definitions<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let entries = (self.before, &self.names, &self.apis, &self.works);
        let args: Vec<_> = (self.apis.iter().map(|api| api.args))
            .chain(self.works.iter().map(|work| work.args))
            .collect();
        if args.iter().any(Option::is_some) {
            (entries, args).serialize(out)
        } else {
            entries.serialize(out)
        }
    }
}

pub(super) fn entry_counts(dictionary: &Dictionary) -> [usize; 3] {
    [dictionary.names.len(), dictionary.apis.len(), dictionary.works.len()]
}

/// Returns whether the chunk continues the dictionary: it is no second copy, and follows no gap.
pub(super) fn add_definitions(chunk: &Chunk, dictionary: &mut Dictionary) -> Result<bool, Error> {
    let raw = chunk.decompress()?;
    let (Definitions { before, names, apis, works }, rest) = postcard::take_from_bytes(&raw)?;
    if before != entry_counts(dictionary) {
        return Ok(false);
    }
    for name in names {
        dictionary.name(name);
    }
    let args: Vec<Option<NameId>> =
        if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest)? };
    let used = (apis.iter().map(|api| api.name))
        .chain(works.iter().map(|work| work.name))
        .chain(args.iter().copied().flatten());
    rows::below(dictionary.names.len(), used.map(|name| name.0.into()).collect())?;
    let mut args = args.into_iter();
    for api in apis {
        dictionary.api(Api { args: args.next().flatten(), ..api });
    }
    for work in works {
        dictionary.work(Work { args: args.next().flatten(), ..work });
    }
    Ok(true)
}
