//! One sequence of packets, with its interned names, compressed in batches.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::Message;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::messages::*;
use crate::chrome::json::Event;
use crate::chrome::value::Value;

/// Perfetto wants a compressed batch to be under 512 kB.
const BATCH_BYTES: usize = 400_000;

#[derive(Clone, Copy)]
pub enum Names {
    Categories,
    Events,
    Args,
}

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    batch: Vec<u8>,
    names: [FxHashMap<Box<str>, u64>; 3],
    tracks: u32,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> io::Result<Packets<'a>> {
        let mut packets = Packets { out, batch: Vec::new(), names: Default::default(), tracks: 0 };
        packets.push(TracePacket {
            sequence_flags: INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        })?;
        Ok(packets)
    }

    /// Returns its id, which rises from track to track.
    pub fn track(&mut self, track: TrackDescriptor) -> io::Result<u32> {
        self.tracks += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.tracks, ..track });
        self.push(TracePacket { track_descriptor, ..Default::default() })?;
        Ok(self.tracks)
    }

    /// `shared` has more of its fields, encoded already.
    pub fn event(&mut self, time: u64, event: &TrackEvent, shared: &[u8]) -> io::Result<()> {
        let mut track_event = Vec::with_capacity(shared.len() + event.encoded_len());
        track_event.extend_from_slice(shared);
        event.encode(&mut track_event)?;
        self.push(TracePacket { timestamp: Some(time), track_event, ..Default::default() })
    }

    /// With the category and the name of `event`, and these args.
    pub fn named<'b>(
        &mut self,
        event: &Event,
        args: impl Iterator<Item = &'b (&'b [u8], Value<'b>)>,
    ) -> io::Result<TrackEvent> {
        let args = args.map(|&(key, value)| {
            let json = value.parse().unwrap_or_else(|_| value.compact_text().into());
            self.annotation(&Value(key).text(), json)
        });
        Ok(TrackEvent {
            debug_annotations: args.collect::<Result<_, _>>()?,
            category_iids: self.intern(Names::Categories, &event.cat.text())?,
            name_iid: self.intern(Names::Events, &event.name.text())?,
            ..Default::default()
        })
    }

    /// A list stays text, which reads better than a row for each side of a grid.
    fn annotation(&mut self, key: &str, json: Json) -> io::Result<DebugAnnotation> {
        let name_iid = self.intern(Names::Args, key)?;
        let mut arg = DebugAnnotation { name_iid, ..Default::default() };
        match json {
            Json::Bool(truth) => arg.bool_value = Some(truth),
            Json::Number(figure) if figure.is_i64() => arg.int_value = figure.as_i64(),
            Json::Number(figure) if figure.is_f64() => arg.double_value = figure.as_f64(),
            Json::String(text) => arg.string_value = Some(text),
            Json::Object(members) if !members.is_empty() => {
                let entries = members.into_iter().map(|(key, json)| self.annotation(&key, json));
                arg.dict_entries = entries.collect::<Result<_, _>>()?;
            }
            other => arg.string_value = Some(other.to_string()),
        }
        Ok(arg)
    }

    pub fn intern(&mut self, table: Names, name: &str) -> io::Result<u64> {
        let known = &mut self.names[table as usize];
        if let Some(&iid) = known.get(name) {
            return Ok(iid);
        }
        let iid = known.len() as u64 + 1;
        known.insert(name.into(), iid);
        let mut data = InternedData::default();
        *match table {
            Names::Categories => &mut data.event_categories,
            Names::Events => &mut data.event_names,
            Names::Args => &mut data.debug_annotation_names,
        } = Some(Interned { iid, name: name.to_owned() });
        self.push(TracePacket { interned_data: Some(data), ..Default::default() })?;
        Ok(iid)
    }

    fn push(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..packet };
        Trace { packet }.encode(&mut self.batch)?;
        if self.batch.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::new(2));
        zlib.write_all(&self.batch)?;
        self.batch.clear();
        let packet = TracePacket { compressed_packets: zlib.finish()?, ..Default::default() };
        self.out.write_all(&Trace { packet }.encode_to_vec())
    }
}
