//! Interned names, API functions and device work, which events refer to by id.

use std::ops::Index;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::totals::Counted;
use crate::{Api, Enqueues, Events, Span, Work};

macro_rules! id {
    ($name:ident, $table:ident, $entry:ty) => {
        /// A position in a [`Dictionary`], and meaningless in any other.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Ids count up from 0, so they can index a cache.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$name> for Dictionary {
            type Output = $entry;

            #[inline]
            fn index(&self, id: $name) -> &$entry {
                &self.$table[id.index()]
            }
        }
    };
}

id!(NameId, names, str);
id!(ApiId, apis, Api);
id!(WorkId, works, Work);

#[derive(Debug)]
pub struct Dictionary {
    pub(crate) names: IndexSet<Box<str>, FxBuildHasher>,
    pub(crate) apis: IndexSet<Api, FxBuildHasher>,
    pub(crate) works: IndexSet<Work, FxBuildHasher>,
    enqueues: Vec<Enqueues>,
    /// Apart from the works, so that counting events stays in the cache.
    pub(crate) counted_as: Vec<Counted>,
    name_bytes: usize,
    identity: u64,
}

impl Default for Dictionary {
    fn default() -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        Dictionary {
            names: IndexSet::default(),
            apis: IndexSet::default(),
            works: IndexSet::default(),
            enqueues: Vec::new(),
            counted_as: Vec::new(),
            name_bytes: 0,
            identity: NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed),
        }
    }
}

impl Dictionary {
    /// The size at which a stream of events moves to a new dictionary, to keep memory flat.
    pub const FULL_BYTES: usize = 12 << 20;

    pub fn name(&mut self, name: &str) -> NameId {
        let index = self.names.get_index_of(name).unwrap_or_else(|| {
            self.name_bytes += name.len();
            self.names.insert_full(name.into()).0
        });
        NameId(index as u32)
    }

    pub fn find_name(&self, name: &str) -> Option<NameId> {
        self.names.get_index_of(name).map(|index| NameId(index as u32))
    }

    /// A span's fields, or the args of a function or of some work. Parse each id only once.
    pub fn args(&self, id: Option<NameId>) -> serde_json::Map<String, serde_json::Value> {
        id.and_then(|id| serde_json::from_str(&self[id]).ok()).unwrap_or_default()
    }

    pub fn api(&mut self, api: Api) -> ApiId {
        let (index, is_new) = self.apis.insert_full(api);
        if is_new {
            self.enqueues.push(Enqueues::of(&self[api.name]));
        }
        ApiId(index as u32)
    }

    pub fn work(&mut self, work: Work) -> WorkId {
        let (index, is_new) = self.works.insert_full(work);
        if is_new {
            self.counted_as.push(Counted::of(&work.detail));
        }
        WorkId(index as u32)
    }

    #[inline]
    pub fn enqueues(&self, api: ApiId) -> Enqueues {
        self.enqueues[api.index()]
    }

    /// All work, in the order of its ids.
    pub fn works(&self) -> impl ExactSizeIterator<Item = &Work> {
        self.works.iter()
    }

    /// Differs between any two dictionaries, and is never 0: a cache by id is stale once this changes.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// About how much memory the entries take.
    pub fn bytes(&self) -> usize {
        const PER_ENTRY: usize = 48;
        self.name_bytes
            + (self.names.len() + self.apis.len()) * PER_ENTRY
            + self.works.len() * (size_of::<Work>() + PER_ENTRY)
    }
}

/// Keeps a copy of a growing dictionary up to date, such as one on another thread.
#[derive(Debug, Default)]
pub struct Follower {
    identity: u64,
    counts: [usize; 3],
}

/// What a copy lacks.
#[derive(Debug)]
pub struct NewEntries {
    is_another_dictionary: bool,
    names: Vec<Box<str>>,
    apis: Vec<Api>,
    works: Vec<Work>,
}

impl Follower {
    /// What `original` has gained since the last call.
    pub fn news(&mut self, original: &Dictionary) -> NewEntries {
        let Dictionary { names, apis, works, identity, .. } = original;
        let now = Follower { identity: *identity, counts: [names.len(), apis.len(), works.len()] };
        let before = std::mem::replace(self, now);
        let is_another_dictionary = before.identity != *identity;
        let known = if is_another_dictionary { [0; 3] } else { before.counts };
        NewEntries {
            is_another_dictionary,
            names: names[known[0]..].iter().cloned().collect(),
            apis: apis[known[1]..].iter().copied().collect(),
            works: works[known[2]..].iter().copied().collect(),
        }
    }
}

impl NewEntries {
    /// Ids then mean in `copy` what they mean in the original.
    pub fn add_to(self, copy: &mut Dictionary) {
        if self.is_another_dictionary {
            *copy = Dictionary::default();
        }
        self.names.iter().for_each(|name| _ = copy.name(name));
        self.apis.into_iter().for_each(|api| _ = copy.api(api));
        self.works.into_iter().for_each(|work| _ = copy.work(work));
    }
}

/// Moves events from one dictionary to another, which gains only the entries that they use.
#[derive(Debug, Default)]
pub struct Renumbering {
    names: Vec<Option<NameId>>,
    apis: Vec<Option<ApiId>>,
    works: Vec<Option<WorkId>>,
}

impl Renumbering {
    /// Every call on one renumbering must pass the same two dictionaries.
    pub fn apply(&mut self, events: &mut Events, from: &Dictionary, to: &mut Dictionary) {
        for span in &mut events.spans {
            *span = self.span(*span, from, to);
        }
        for event in &mut events.memory {
            event.place = self.name(event.place, from, to);
        }
        for call in &mut events.calls {
            call.api = self.api(call.api, from, to);
        }
        for event in &mut events.device {
            event.work = self.work(event.work, from, to);
        }
    }

    #[inline]
    pub fn span(&mut self, span: Span, from: &Dictionary, to: &mut Dictionary) -> Span {
        let fields = span.fields.map(|fields| self.name(fields, from, to));
        Span { name: self.name(span.name, from, to), fields, ..span }
    }

    #[inline]
    pub(crate) fn name(&mut self, id: NameId, from: &Dictionary, to: &mut Dictionary) -> NameId {
        cached(&mut self.names, id.index(), move || to.name(&from[id]))
    }

    #[inline]
    pub(crate) fn api(&mut self, id: ApiId, from: &Dictionary, to: &mut Dictionary) -> ApiId {
        cached(&mut self.apis, id.index(), move || {
            let name = to.name(&from[from[id].name]);
            let args = from[id].args.map(|args| to.name(&from[args]));
            to.api(Api { name, args, ..from[id] })
        })
    }

    #[inline]
    pub(crate) fn work(&mut self, id: WorkId, from: &Dictionary, to: &mut Dictionary) -> WorkId {
        cached(&mut self.works, id.index(), move || {
            let name = to.name(&from[from[id].name]);
            let args = from[id].args.map(|args| to.name(&from[args]));
            to.work(Work { name, args, ..from[id] })
        })
    }
}

/// Keeps the making of a new entry out of the caller's loop.
#[inline]
pub(crate) fn cached<T: Copy>(
    cache: &mut Vec<Option<T>>,
    index: usize,
    make: impl FnOnce() -> T,
) -> T {
    #[cold]
    #[inline(never)]
    fn insert<T: Copy>(cache: &mut Vec<Option<T>>, index: usize, make: impl FnOnce() -> T) -> T {
        *slot(cache, index).insert(make())
    }
    cache.get(index).copied().flatten().unwrap_or_else(|| insert(cache, index, make))
}

/// The entry of a cache by id, which grows to hold it.
#[inline]
pub fn slot<T>(cache: &mut Vec<Option<T>>, index: usize) -> &mut Option<T> {
    if index >= cache.len() {
        cache.resize_with(index + 1, || None);
    }
    &mut cache[index]
}
