//! The payload of a definitions chunk: a segment's next dictionary entries.

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, MAX_RAW_BYTES};
use super::{Error, rows};
use crate::{Api, Dictionary, Work};

#[derive(Serialize, Deserialize)]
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
        definitions.apis.extend(&dictionary.apis[before[1]..]);
        definitions.works.extend(&dictionary.works[before[2]..]);
        definitions
    }
}

pub(super) fn entry_counts(dictionary: &Dictionary) -> [usize; 3] {
    [dictionary.names.len(), dictionary.apis.len(), dictionary.works.len()]
}

/// Returns whether the chunk continues the dictionary: it is no second copy, and follows no gap.
pub(super) fn add_definitions(chunk: &Chunk, dictionary: &mut Dictionary) -> Result<bool, Error> {
    let raw = chunk.decompress()?;
    let Definitions { before, names, apis, works } = postcard::from_bytes(&raw)?;
    if before != entry_counts(dictionary) {
        return Ok(false);
    }
    for name in names {
        dictionary.name(name);
    }
    let used = apis.iter().map(|api| api.name).chain(works.iter().map(|work| work.name));
    rows::below(dictionary.names.len(), used.map(|name| name.0.into()).collect())?;
    for api in apis {
        dictionary.api(api);
    }
    for work in works {
        dictionary.work(work);
    }
    Ok(true)
}
