//! What repeats between events is stored once, and referred to by id.

use std::fmt::Debug;

use rusqlite::{Connection, Result, Statement, params};
use rustc_hash::FxHashMap;
use trace_model::{Detail, Dictionary, NameId, Occupancy, ProcessInfo, WorkId, demangle};

pub(super) struct Texts<'a> {
    add_text: Statement<'a>,
    add_shape: Statement<'a>,
    /// By the name of the enum, and the number of its variant.
    labels: FxHashMap<(&'static str, u8), i64>,
    known: Known,
}

/// For the dictionary with this identity.
#[derive(Default)]
struct Known {
    dictionary: u64,
    names: FxHashMap<NameId, i64>,
    demangled: FxHashMap<NameId, i64>,
    shapes: FxHashMap<WorkId, i64>,
}

impl<'a> Texts<'a> {
    pub fn new(database: &'a Connection) -> Result<Texts<'a>> {
        Ok(Texts {
            add_text: database.prepare("INSERT INTO raw_texts (text) VALUES (?)")?,
            add_shape: super::load::insertion(database, "raw_shapes")?,
            labels: FxHashMap::default(),
            known: Known::default(),
        })
    }

    pub fn use_dictionary(&mut self, dictionary: &Dictionary) {
        if self.known.dictionary != dictionary.identity() {
            self.known = Known { dictionary: dictionary.identity(), ..Known::default() };
        }
    }

    pub fn name(&mut self, id: NameId, dictionary: &Dictionary) -> Result<i64> {
        once(&mut self.known.names, id, || self.add_text.insert([&dictionary[id]]))
    }

    pub fn args(&mut self, id: Option<NameId>, dictionary: &Dictionary) -> Result<Option<i64>> {
        id.map(|id| self.name(id, dictionary)).transpose()
    }

    /// The name of an enum's variant.
    pub fn label<T: Debug>(&mut self, variant: T, number: u8) -> Result<i64> {
        let key = (std::any::type_name::<T>(), number);
        once(&mut self.labels, key, || self.add_text.insert([format!("{variant:?}")]))
    }

    pub fn shape(
        &mut self,
        id: WorkId,
        dictionary: &Dictionary,
        info: &ProcessInfo,
    ) -> Result<i64> {
        if let Some(&known) = self.known.shapes.get(&id) {
            return Ok(known);
        }
        let work = &dictionary[id];
        let name = once(&mut self.known.demangled, work.name, || {
            self.add_text.insert([demangle(&dictionary[work.name])])
        })?;
        let args = self.args(work.args, dictionary)?;
        let (kind, kernel, copy, bytes) = match &work.detail {
            Detail::Kernel(kernel) => ("kernel", Some(kernel), None, None),
            Detail::Memcpy(copy) => ("memcpy", None, Some(copy), Some(copy.bytes)),
            Detail::Memset(memset) => ("memset", None, None, Some(memset.bytes)),
            Detail::Wait(_) => ("wait", None, None, None),
            Detail::Graph => ("graph", None, None, None),
        };
        let occupancy = kernel.zip(info.device(work.device));
        let shape = self.add_shape.insert(params![
            None::<i64>,
            kind,
            name,
            work.device,
            work.context,
            Some(work.stream).filter(|&stream| stream != trace_model::Work::NO_STREAM),
            Some(work.graph).filter(|&graph| graph != 0),
            args,
            bytes.map(|bytes| bytes as i64),
            copy.map(|copy| copy.kind.label()),
            copy.map(|copy| copy.source.label()),
            copy.map(|copy| copy.destination.label()),
            kernel.map(|kernel| kernel.grid[0]),
            kernel.map(|kernel| kernel.grid[1]),
            kernel.map(|kernel| kernel.grid[2]),
            kernel.map(|kernel| kernel.block[0]),
            kernel.map(|kernel| kernel.block[1]),
            kernel.map(|kernel| kernel.block[2]),
            kernel.map(|kernel| kernel.registers_per_thread),
            kernel.map(|kernel| kernel.shared_memory()),
            occupancy.and_then(|(kernel, gpu)| Occupancy::of(kernel, gpu)?.achieved),
        ])?;
        self.known.shapes.insert(id, shape);
        Ok(shape)
    }
}

fn once<K: Eq + std::hash::Hash>(
    known: &mut FxHashMap<K, i64>,
    key: K,
    add: impl FnOnce() -> Result<i64>,
) -> Result<i64> {
    match known.get(&key) {
        Some(&id) => Ok(id),
        None => add().inspect(|&id| _ = known.insert(key, id)),
    }
}
