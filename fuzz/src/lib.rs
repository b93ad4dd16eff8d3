//! What the fuzz targets share. docs/promises.md says how to run them.

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use trace_model::tape::{self, Tape};
use trace_model::tree::Window;
use trace_model::{Dictionary, ProcessInfo, chrome};

/// It has every kind of event.
pub const SAMPLE: &[u8] = include_bytes!("../../trace-model/tests/samples/version-1.tape");

/// Places wrap around at the end of the bytes.
#[derive(Arbitrary, Debug)]
pub enum Edit {
    Overwrite { at: u16, with: Vec<u8> },
    Insert { at: u16, bytes: Vec<u8> },
    Remove { at: u16, length: u16 },
    Cut { at: u16 },
}

impl Edit {
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let (at, length, content) = match self {
            Edit::Overwrite { at, with } => (at, with.len(), &with[..]),
            Edit::Insert { at, bytes } => (at, 0, &bytes[..]),
            Edit::Remove { at, length } => (at, usize::from(*length), &[][..]),
            Edit::Cut { at } => (at, bytes.len(), &[][..]),
        };
        let start = usize::from(*at) % (bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + length), content.iter().copied());
    }
}

/// Reads a file of one process, as the commands do.
pub fn play(
    bytes: &[u8],
    mut visit: impl FnMut(&ProcessInfo, &Dictionary, &Window),
) -> Result<ProcessInfo, tape::Error> {
    let starts = tape::segment_starts(bytes, || ());
    let ends = starts.iter().skip(1).copied().chain([bytes.len()]);
    let tape = Tape::open(starts.iter().zip(ends).map(|(&start, end)| &bytes[start..end]))?;
    tape.windows(0..=u64::MAX, |dictionary, window| {
        visit(tape.process(), dictionary, window);
        Ok::<_, tape::Error>(())
    })?;
    Ok(tape.process().clone())
}

/// The writer follows every id and link of a window.
pub fn as_chrome_trace(info: &ProcessInfo, dictionary: &Dictionary, window: &Window) -> Vec<u8> {
    let mut writer = chrome::Writer::new(Vec::new(), info).unwrap();
    writer.window(dictionary, window).unwrap();
    writer.finish().unwrap()
}
