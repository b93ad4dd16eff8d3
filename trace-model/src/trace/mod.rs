//! One process's trace, held whole in memory, for programs to ask questions of.

mod gpu;
mod span;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, iter};

use flate2::write::GzEncoder;

pub use self::gpu::{GpuEvent, GpuWork};
pub use self::span::SpanNode;
use crate::tree::{Builder, Forest, Window};
use crate::{Dictionary, Events, ProcessInfo, SpanKind, chrome, tape};

/// The events of one process, with their trees. A clone shares them.
#[derive(Clone)]
pub struct Trace(Arc<Linked>);

struct Parts {
    process: ProcessInfo,
    dictionary: Dictionary,
    window: Window,
}

self_cell::self_cell! {
    struct Linked {
        owner: Parts,
        #[covariant]
        dependent: Forest,
    }
}

impl Trace {
    /// The key in [`ProcessInfo::extra`] of [`Trace::why_no_gpu`].
    pub const NO_GPU: &str = "no device events";

    /// Builds the trees of `events`, whose ids are those of `dictionary`.
    pub fn new(process: ProcessInfo, dictionary: Dictionary, events: Events) -> Trace {
        let window = Builder::build(events, &dictionary);
        let parts = Parts { process, dictionary, window };
        Trace(Arc::new(Linked::new(parts, |parts| parts.window.forest())))
    }

    /// Who was recorded, on which devices, and what was lost.
    pub fn process(&self) -> &ProcessInfo {
        &self.0.borrow_owner().process
    }

    /// What the ids in the events stand for.
    pub fn dictionary(&self) -> &Dictionary {
        &self.0.borrow_owner().dictionary
    }

    /// The events, a table for each kind.
    pub fn window(&self) -> &Window {
        &self.0.borrow_owner().window
    }

    /// The trees in full, with each thread's root, API calls, memory events and supplements.
    pub fn forest(&self) -> &Forest<'_> {
        self.0.borrow_dependent()
    }

    /// Why the GPU was not recorded, if it was not.
    pub fn why_no_gpu(&self) -> Option<&str> {
        self.process().extra.get(Self::NO_GPU).map(String::as_str)
    }

    /// All spans, by thread and then by start.
    pub fn spans(&self) -> impl Iterator<Item = SpanNode<'_>> {
        self.nodes().filter(|node| !node.kind().is_instant())
    }

    /// The spans that lie in no other, by thread and then by start.
    pub fn roots(&self) -> impl Iterator<Item = SpanNode<'_>> {
        self.spans().filter(|span| span.parent().is_none())
    }

    /// The spans called `name`.
    pub fn spans_named<'a>(&'a self, name: &str) -> impl Iterator<Item = SpanNode<'a>> + use<'a> {
        let id = self.dictionary().find_name(name);
        self.spans().filter(move |span| Some(span.event().name) == id)
    }

    /// The first span called `name`.
    pub fn span(&self, name: &str) -> Option<SpanNode<'_>> {
        self.spans_named(name).min_by_key(|span| span.start_ns())
    }

    /// All marks, by thread and then by time.
    pub fn marks(&self) -> impl Iterator<Item = SpanNode<'_>> {
        self.nodes().filter(|node| node.kind() == SpanKind::Mark)
    }

    /// A counter's samples, by time: nanoseconds since 1970, and the value.
    pub fn counter(&self, name: &str) -> Vec<(u64, f64)> {
        let mut samples: Vec<_> = (self.nodes())
            .filter(|node| node.kind() == SpanKind::Counter && node.name() == name)
            .filter_map(|node| Some((node.start_ns(), node.field("value")?.as_f64()?)))
            .collect();
        samples.sort_by_key(|&(time, _)| time);
        samples
    }

    /// Spans, marks and counter samples together, by thread and then by start.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = SpanNode<'_>> {
        (0..self.window().events().spans.len()).map(|row| SpanNode::new(self, row))
    }

    /// The node whose [`SpanNode::index`] this is.
    pub fn node(&self, index: usize) -> Option<SpanNode<'_>> {
        (index < self.nodes().len()).then(|| SpanNode::new(self, index))
    }

    /// All work on all devices.
    pub fn gpu(&self) -> GpuWork<'_> {
        GpuWork::new(self.dictionary(), self.window().events().device.iter())
    }

    /// Writes a Chrome trace, for Perfetto and HTA. A name that ends in `.gz` gets it compressed.
    pub fn write_chrome(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let write = |out: &mut dyn Write| {
            let mut writer = chrome::Writer::new(out, self.process())?;
            writer.window(self.dictionary(), self.window())?;
            writer.finish().map(drop)
        };
        let path = path.as_ref();
        create(path, |mut file| {
            if path.extension().is_none_or(|extension| extension != "gz") {
                return write(&mut file);
            }
            let mut gzip = GzEncoder::new(file, flate2::Compression::new(2));
            write(&mut gzip)?;
            gzip.finish().map(drop)
        })
    }

    /// Writes a tape, which is far smaller and which `kerntape` reads faster.
    pub fn write_tape(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let encode = || {
            let (mut encoder, mut bytes) = (tape::Encoder::default(), Vec::new());
            let unfinished = ProcessInfo { complete: false, ..self.process().clone() };
            encoder.start_segment(&unfinished, self.dictionary(), &mut bytes)?;
            encoder.events(self.window().events(), self.dictionary(), &mut bytes)?;
            encoder.info(self.process(), &mut bytes).map(|()| bytes)
        };
        let bytes = encode()?;
        create(path.as_ref(), |mut file| file.write_all(&bytes))
    }
}

/// Errors name the file.
fn create(path: &Path, fill: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
    (File::create(path).and_then(fill))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let events = self.window().events().len();
        f.debug_struct("Trace").field("process", self.process()).field("events", &events).finish()
    }
}

/// The spans as an indented tree, each with its time on the host and on the GPU.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut holders = Vec::new();
        for root in self.roots() {
            for span in iter::once(root).chain(root.descendants()) {
                let parent = span.parent().map(SpanNode::index);
                while holders.last().is_some_and(|&holder| Some(holder) != parent) {
                    holders.pop();
                }
                writeln!(f, "{}{span}", "  ".repeat(holders.len()))?;
                holders.push(span.index());
            }
        }
        Ok(())
    }
}
