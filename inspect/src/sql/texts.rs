//! What repeats between events is stored once, and referred to by id.

use std::fmt::Debug;

use rustc_hash::FxHashMap;
use trace_model::{Detail, Dictionary, NameId, Occupancy, ProcessInfo, WorkId, demangle};

use super::store::{Result, Store, row};

/// For the dictionary with this identity.
#[derive(Default)]
pub(super) struct Texts {
    dictionary: u64,
    /// By the name of the enum, and the number of its variant.
    labels: FxHashMap<(&'static str, u8), i64>,
    names: FxHashMap<NameId, i64>,
    demangled: FxHashMap<NameId, i64>,
    shapes: FxHashMap<WorkId, i64>,
}

impl Texts {
    pub fn use_dictionary(&mut self, dictionary: &Dictionary, store: &mut impl Store) {
        if self.dictionary != dictionary.identity() {
            *self = Texts { dictionary: dictionary.identity(), ..Texts::default() };
            store.forget_shared();
        }
    }

    pub fn name(
        &mut self,
        id: NameId,
        dictionary: &Dictionary,
        store: &mut impl Store,
    ) -> Result<i64> {
        once(&mut self.names, id, || store.text(&dictionary[id]))
    }

    pub fn args(
        &mut self,
        id: Option<NameId>,
        dictionary: &Dictionary,
        store: &mut impl Store,
    ) -> Result<Option<i64>> {
        id.map(|id| self.name(id, dictionary, store)).transpose()
    }

    /// The name of an enum's variant.
    pub fn label<T: Debug>(
        &mut self,
        variant: T,
        number: u8,
        store: &mut impl Store,
    ) -> Result<i64> {
        let key = (std::any::type_name::<T>(), number);
        once(&mut self.labels, key, || store.text(&format!("{variant:?}")))
    }

    pub fn shape(
        &mut self,
        id: WorkId,
        dictionary: &Dictionary,
        info: &ProcessInfo,
        store: &mut impl Store,
    ) -> Result<i64> {
        if let Some(&known) = self.shapes.get(&id) {
            return Ok(known);
        }
        let work = &dictionary[id];
        let name =
            once(&mut self.demangled, work.name, || store.text(&demangle(&dictionary[work.name])))?;
        let args = self.args(work.args, dictionary, store)?;
        let (kind, kernel, copy, bytes) = match &work.detail {
            Detail::Kernel(kernel) => ("kernel", Some(kernel), None, None),
            Detail::Memcpy(copy) => ("memcpy", None, Some(copy), Some(copy.bytes)),
            Detail::Memset(memset) => ("memset", None, None, Some(memset.bytes)),
            Detail::Wait(_) => ("wait", None, None, None),
            Detail::Graph => ("graph", None, None, None),
        };
        let occupancy = kernel.zip(info.device(work.device));
        let shape = store.shape(row![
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
            kernel.map(|kernel| kernel.shared_memory() as i64),
            occupancy.and_then(|(kernel, gpu)| Occupancy::of(kernel, gpu)?.achieved),
        ])?;
        self.shapes.insert(id, shape);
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
