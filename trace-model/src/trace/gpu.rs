use std::borrow::Cow;
use std::fmt;
use std::iter::Sum;
use std::time::Duration;

use crate::{CopyKind, Detail, DeviceEvent, Dictionary, Work};

/// Kernels, copies, memsets and whole graph replays. The work of several spans adds up with `sum`.
#[derive(Clone, Debug, Default)]
pub struct GpuWork<'a>(Vec<GpuEvent<'a>>);

impl<'a> GpuWork<'a> {
    pub(super) fn new(
        dictionary: &'a Dictionary,
        events: impl Iterator<Item = &'a DeviceEvent>,
    ) -> Self {
        let events = events.map(|event| GpuEvent { event, dictionary });
        GpuWork(events.filter(|event| !matches!(event.work().detail, Detail::Wait(_))).collect())
    }

    /// Whether nothing was launched.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of it.
    pub fn events(&self) -> impl Iterator<Item = GpuEvent<'a>> {
        self.0.iter().copied()
    }

    /// Its kernels.
    pub fn kernels(&self) -> impl Iterator<Item = GpuEvent<'a>> {
        self.events().filter(|event| matches!(event.work().detail, Detail::Kernel(_)))
    }

    /// Its copies, in any direction.
    pub fn copies(&self) -> impl Iterator<Item = GpuEvent<'a>> {
        self.events().filter(|event| matches!(event.work().detail, Detail::Memcpy(_)))
    }

    /// Its memsets.
    pub fn memsets(&self) -> impl Iterator<Item = GpuEvent<'a>> {
        self.events().filter(|event| matches!(event.work().detail, Detail::Memset(_)))
    }

    /// What had not ended when the profiler stopped waiting.
    pub fn unfinished(&self) -> impl Iterator<Item = GpuEvent<'a>> {
        self.events().filter(|event| event.duration().is_none())
    }

    /// The sum of the lengths of all that finished. Work that ran side by side counts in full.
    pub fn time(&self) -> Duration {
        self.events().filter_map(GpuEvent::duration).sum()
    }

    /// How many bytes it copied from a device to the host.
    pub fn bytes_to_host(&self) -> u64 {
        self.bytes([CopyKind::DeviceToHost, CopyKind::ArrayToHost])
    }

    /// How many bytes it copied from the host to a device.
    pub fn bytes_to_device(&self) -> u64 {
        self.bytes([CopyKind::HostToDevice, CopyKind::HostToArray])
    }

    fn bytes(&self, kinds: [CopyKind; 2]) -> u64 {
        self.events().fold(0, |sum, event| match event.work().detail {
            Detail::Memcpy(copy) if kinds.contains(&copy.kind) => sum.saturating_add(copy.bytes),
            _ => sum,
        })
    }
}

impl Sum for GpuWork<'_> {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        GpuWork(parts.flat_map(|part| part.0).collect())
    }
}

/// Such as `1.5ms on the GPU (kernels: 3, copies: 1)`.
impl fmt::Display for GpuWork<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut counts = vec![format!("kernels: {}", self.kernels().count())];
        let others = [
            ("copies", self.copies().count()),
            ("memsets", self.memsets().count()),
            ("unfinished", self.unfinished().count()),
        ];
        counts
            .extend(others.iter().filter(|(_, n)| *n > 0).map(|(what, n)| format!("{what}: {n}")));
        write!(f, "{:.1?} on the GPU ({})", self.time(), counts.join(", "))
    }
}

/// One kernel, copy, memset or graph replay.
#[derive(Clone, Copy)]
pub struct GpuEvent<'a> {
    event: &'a DeviceEvent,
    dictionary: &'a Dictionary,
}

impl<'a> GpuEvent<'a> {
    /// Its name, demangled.
    pub fn name(self) -> Cow<'a, str> {
        crate::demangle(&self.dictionary[self.work().name])
    }

    /// Its device and stream, and its launch shape or its bytes.
    pub fn work(self) -> &'a Work {
        &self.dictionary[self.event.work]
    }

    /// When it began to run, in nanoseconds since 1970.
    pub fn start_ns(self) -> u64 {
        self.event.start
    }

    /// How long it ran. `None` if it was not seen to end.
    pub fn duration(self) -> Option<Duration> {
        self.event.duration().map(Duration::from_nanos)
    }
}

impl fmt::Debug for GpuEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("GpuEvent").field(&self.name()).field(&self.duration()).finish()
    }
}
