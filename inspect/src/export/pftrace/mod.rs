//! Perfetto's own format.
//!
//! It is made from the text of the Chrome trace as that is written, so the two have the same
//! tracks, slices, args and arrows.

mod messages;
mod packets;
mod slices;

use std::io::{self, Write};
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use trace_model::UNFINISHED;

use self::messages::{CounterDescriptor, EventType, TrackDescriptor, TrackEvent};
use self::packets::Packets;
use self::slices::{Slices, Track};
use super::{Failure, Part, has_more_events};
use crate::chrome::json::{Event, Fault};
use crate::chrome::value::Value;
use crate::{Cause, Error};

/// Slices are held until the end, which takes about 100 bytes an event.
const MOST_EVENTS: u64 = 20_000_000;

pub(super) fn check_size(parts: &[Part], path: &Path) -> Result<(), Error> {
    if !has_more_events(parts, MOST_EVENTS)? {
        return Ok(());
    }
    let advice = "ask for less, with --from and --to, --steps or --ranks";
    let refusal = format!("this format takes at most {MOST_EVENTS} events: {advice}");
    Err(Cause::from(io::Error::other(refusal)).at(path))
}

pub(super) fn write(parts: &[Part], out: &mut dyn Write) -> Result<(), Failure> {
    let mut converter = Converter {
        unread: Vec::new(),
        base_ns: None,
        name: String::new(),
        groups: FxHashMap::default(),
        tracks: FxHashMap::default(),
        counters: FxHashMap::default(),
        slices: Slices::default(),
        packets: Packets::new(out)?,
    };
    super::chrome(parts, &mut converter)?;
    converter.slices.write(&mut converter.packets)?;
    Ok(converter.packets.flush()?)
}

struct Converter<'a> {
    unread: Vec<u8>,
    /// `None` until the header has been read.
    base_ns: Option<u64>,
    /// Of the track or group whose sort index comes next.
    name: String,
    /// By `pid`; by that and `tid`; and by that and name.
    groups: FxHashMap<u64, u32>,
    tracks: FxHashMap<(u64, u64), Track>,
    counters: FxHashMap<(u64, String), u32>,
    slices: Slices,
    packets: Packets<'a>,
}

impl Write for Converter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut text = std::mem::take(&mut self.unread);
        text.extend_from_slice(bytes);
        let header = if self.base_ns.is_none() { self.header(&text)? } else { 0 };
        let events = if self.base_ns.is_some() { self.events(&text[header..])? } else { 0 };
        text.drain(..header + events);
        self.unread = text;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn number(value: Value) -> u64 {
    value.integer().and_then(|it| it.try_into().ok()).unwrap_or(0)
}

impl Converter<'_> {
    /// Returns how much of `text` it has used, as [`Converter::events`] does.
    fn header(&mut self, text: &[u8]) -> io::Result<usize> {
        const END: &[u8] = b"\"traceEvents\": [\n";
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            base_time_nanoseconds: u64,
        }
        let Some(start) = memchr::memmem::find(text, END) else { return Ok(0) };
        let header = &text[..start + END.len()];
        let Header { base_time_nanoseconds } = serde_json::from_slice(&[header, b"]}"].concat())?;
        self.base_ns = Some(base_time_nanoseconds);
        Ok(header.len())
    }

    fn events(&mut self, text: &[u8]) -> io::Result<usize> {
        let (mut event, mut used) = (Event::default(), 0);
        while let Some(gap) = text[used..].iter().position(|&byte| byte == b'{') {
            match event.parse(&text[used + gap..]) {
                Ok(length) => used += gap + length,
                Err(Fault::Incomplete) => break,
                Err(Fault::Malformed { reason, .. }) => return Err(io::Error::other(reason)),
            }
            self.event(&event)?;
        }
        Ok(used)
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let place = (number(event.pid), number(event.tid));
        if event.ph.bare() == b"M" {
            return self.metadata(event, place);
        }
        let start = i128::from(self.base_ns.unwrap_or(0)) + event.ts.nanoseconds().unwrap_or(0);
        // Perfetto's times are signed.
        let time = |time: i128| time.clamp(0, i64::MAX.into()) as u64;
        let track = self.tracks[&place];
        match event.ph.bare() {
            b"X" | b"B" => {
                let end = event.dur.nanoseconds().map_or(UNFINISHED, |it| time(start + it));
                self.slices.add(event, track, time(start)..end, &mut self.packets)?;
            }
            b"s" => self.slices.start_arrow(track, time(start)),
            b"C" => self.counter(event, place.0, time(start))?,
            b"i" => {
                let instant = self.packets.named(event, event.args.iter())?;
                let instant = instant.on(track.id, EventType::Instant);
                self.packets.event(time(start), &instant, &[])?;
            }
            // An arrow ends at the slice after its start.
            _ => {}
        }
        Ok(())
    }

    /// Tracks are plain ones in groups, as GPUs and streams are no processes and threads.
    fn metadata(&mut self, event: &Event, (pid, tid): (u64, u64)) -> io::Result<()> {
        match event.name.bare() {
            b"process_name" | b"thread_name" => self.name = event.arg("name").text().into(),
            b"process_sort_index" => {
                self.groups.insert(pid, self.packets.track(TrackDescriptor::group(&self.name))?);
            }
            b"thread_sort_index" => {
                let rank = number(event.arg("sort_index")).try_into().unwrap_or(i32::MAX);
                let group = self.groups[&pid];
                let id = self.packets.track(TrackDescriptor::child(&self.name, group, rank))?;
                self.tracks.insert((pid, tid), Track { group, id });
            }
            _ => {}
        }
        Ok(())
    }

    /// Each numeric arg has a track.
    fn counter(&mut self, event: &Event, pid: u64, time: u64) -> io::Result<()> {
        for &(key, value) in &event.args {
            let Ok(value) = value.parse::<f64>() else { continue };
            let key = (pid, format!("{} {}", event.name.text(), Value(key).text()));
            if !self.counters.contains_key(&key) {
                let track = TrackDescriptor::child(&key.1, self.groups[&pid], i32::MAX);
                let counter = Some(CounterDescriptor {});
                let id = self.packets.track(TrackDescriptor { counter, ..track })?;
                self.counters.insert(key.clone(), id);
            }
            let sample = TrackEvent { double_counter_value: Some(value), ..Default::default() };
            self.packets.event(time, &sample.on(self.counters[&key], EventType::Counter), &[])?;
        }
        Ok(())
    }
}
