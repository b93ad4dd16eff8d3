//! Slices, held until all have come.
//!
//! The format has only begins and ends, and pairs those of one time by their order in the file. But
//! a span can come many windows after a child that began with it.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use prost::Message;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use trace_model::UNFINISHED;

use super::messages::{DebugAnnotation, EventType, TrackEvent};
use super::packets::{Names, Packets};
use crate::chrome::json::Event;

const CORRELATION: &str = "correlation";
/// The memo of shapes is emptied at this size, as some never repeat.
const REMEMBERED_SHAPES: usize = 1 << 16;

/// A host's tracks come before those of its GPUs, so a launch is written before its work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub group: u32,
    pub id: u32,
}

struct Slice {
    track: Track,
    start: u64,
    end: u64,
    shape: u32,
    correlation: Option<u32>,
    /// The one that ends here, or 0.
    arrow: u32,
}

/// The track, start and correlation id of a call.
type Launch = (Track, u64, Option<u32>);

#[derive(Default)]
pub struct Slices {
    slices: Vec<Slice>,
    /// A category, a name and all args but the correlation id, encoded.
    shapes: Vec<Box<[u8]>>,
    shapes_by_text: FxHashMap<Box<[u8]>, u32>,
    text: Vec<u8>,
    arrows: Vec<(Launch, u32)>,
    /// Of the arrow that ends at the next slice.
    arrow_start: Option<(Track, u64)>,
}

impl Slices {
    pub fn start_arrow(&mut self, track: Track, time: u64) {
        self.arrow_start = Some((track, time));
    }

    pub fn add(
        &mut self,
        event: &Event,
        track: Track,
        Range { start, end }: Range<u64>,
        packets: &mut Packets,
    ) -> io::Result<()> {
        let correlation = event.arg(CORRELATION).integer().and_then(|it| it.try_into().ok());
        let args = event.args.iter();
        let args = args.filter(|(key, _)| correlation.is_none() || *key != CORRELATION.as_bytes());
        self.text.clear();
        for (key, value) in args.clone().copied().chain([(event.cat.0, event.name)]) {
            [key, &b"\0"[..], value.0, b"\0"].iter().for_each(|it| self.text.extend_from_slice(it));
        }
        let shape = match self.shapes_by_text.get(&self.text[..]) {
            Some(&known) => known,
            None => {
                if self.shapes_by_text.len() >= REMEMBERED_SHAPES {
                    self.shapes_by_text.clear();
                }
                let new = self.shapes.len() as u32;
                self.shapes.push(packets.named(event, args)?.encode_to_vec().into());
                *self.shapes_by_text.entry(self.text[..].into()).or_insert(new)
            }
        };
        let mut arrow = 0;
        if let Some((track, start)) = self.arrow_start.take() {
            arrow = self.arrows.len() as u32 + 1;
            self.arrows.push(((track, start, correlation), arrow));
        }
        self.slices.push(Slice { track, start, end, shape, correlation, arrow });
        Ok(())
    }

    pub fn write(mut self, packets: &mut Packets) -> io::Result<()> {
        self.slices.par_sort_by_key(|slice| (slice.track, slice.start, Reverse(slice.end)));
        self.arrows.par_sort_unstable();
        let name_iid = packets.intern(Names::Args, CORRELATION)?;
        let mut last_launch = None;
        for slices in self.slices.chunk_by(|a, b| a.track == b.track) {
            let track = slices[0].track.id;
            let mut open_ends = Vec::new();
            for slice in slices {
                end_until(slice.start, &mut open_ends, track, packets)?;
                let mut event = TrackEvent::default();
                event.flow_ids.extend((slice.arrow != 0).then_some(u64::from(slice.arrow)));
                if let Some(id) = slice.correlation {
                    let int_value = Some(id.into());
                    let arg = DebugAnnotation { name_iid, int_value, ..Default::default() };
                    event.debug_annotations = vec![arg];
                    // A driver call can begin with the runtime call that it is in.
                    let launch = (slice.track, slice.start, slice.correlation);
                    if last_launch.replace(launch) != Some(launch) {
                        event.flow_ids.extend(self.arrows_from(launch));
                    }
                }
                let has_length = slice.end > slice.start;
                open_ends.extend(has_length.then_some(slice.end));
                let kind = if has_length { EventType::SliceBegin } else { EventType::Instant };
                packets.event(
                    slice.start,
                    &event.on(track, kind),
                    &self.shapes[slice.shape as usize],
                )?;
            }
            end_until(UNFINISHED - 1, &mut open_ends, track, packets)?;
        }
        Ok(())
    }

    fn arrows_from(&self, launch: Launch) -> impl Iterator<Item = u64> {
        let first = self.arrows.partition_point(|arrow| arrow.0 < launch);
        self.arrows[first..].iter().take_while(move |it| it.0 == launch).map(|it| it.1.into())
    }
}

fn end_until(time: u64, open: &mut Vec<u64>, track: u32, packets: &mut Packets) -> io::Result<()> {
    while let Some(end) = open.pop_if(|end| *end <= time) {
        packets.event(end, &TrackEvent::default().on(track, EventType::SliceEnd), &[])?;
    }
    Ok(())
}
