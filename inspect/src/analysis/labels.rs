//! One number for each name, across the dictionaries of all of a job's processes.

use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use trace_model::conventions::without_numbers;

/// Past this many names, or bytes of them, new names lose their numbers. Past twice as many they
/// share one label, so memory stays flat in a job whose names never repeat.
const MOST_NAMES: usize = 1 << 18;
const MOST_BYTES: usize = 64 << 20;
pub const OTHER_NAMES: &str = "(other names)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(u32);

#[derive(Default)]
pub struct Labels(Mutex<Names>);

#[derive(Default)]
struct Names {
    texts: IndexSet<Arc<str>, FxBuildHasher>,
    bytes: usize,
    overflowed: bool,
}

impl Labels {
    pub fn of(&self, name: &str) -> Label {
        let mut names = self.0.lock();
        let index = names.texts.get_index_of(name).unwrap_or_else(|| {
            let fullness = (names.texts.len() / MOST_NAMES).max(names.bytes / MOST_BYTES);
            names.overflowed |= fullness > 0;
            let masked = (fullness > 0).then(|| without_numbers(name));
            let name = match masked.as_deref() {
                Some(masked) if fullness == 1 || names.texts.contains(masked) => masked,
                Some(_) => OTHER_NAMES,
                None => name,
            };
            let (index, is_new) = names.texts.insert_full(name.into());
            names.bytes += if is_new { name.len() } else { 0 };
            index
        });
        Label(index as u32)
    }

    pub fn text(&self, label: Label) -> Arc<str> {
        self.0.lock().texts[label.0 as usize].clone()
    }

    pub fn warning(&self) -> Option<String> {
        let text =
            "there are too many different names to keep apart: later ones have # for their numbers";
        self.0.lock().overflowed.then(|| format!("{text}, or are listed as {OTHER_NAMES}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_never_repeat_lose_their_numbers() {
        let labels = Labels::default();
        let all: Vec<_> = (0..MOST_NAMES + 9).map(|n| labels.of(&format!("request {n}"))).collect();
        assert_eq!(labels.of("request 7"), all[7]);
        assert_eq!(&*labels.text(all[MOST_NAMES]), "request #");
        assert_eq!(all[MOST_NAMES], all[MOST_NAMES + 8]);
        assert!(labels.warning().is_some());
    }
}
