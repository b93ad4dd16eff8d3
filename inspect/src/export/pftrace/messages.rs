//! The fields that we use of Perfetto's `trace.proto`, under its names and numbers.

use prost::Message;

/// A file is many of these, as the packets are a repeated field.
#[derive(Message)]
pub struct Trace {
    #[prost(message, required, tag = 1)]
    pub packet: TracePacket,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    /// A [`TrackEvent`] in parts, which are encoded apart and read as one.
    #[prost(bytes, tag = 11)]
    pub track_event: Vec<u8>,
    #[prost(message, tag = 12)]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(bytes, tag = 50)]
    pub compressed_packets: Vec<u8>,
    #[prost(message, tag = 60)]
    pub track_descriptor: Option<TrackDescriptor>,
}

pub const INCREMENTAL_STATE_CLEARED: u32 = 1;

#[derive(Message)]
pub struct InternedData {
    #[prost(message, tag = 1)]
    pub event_categories: Option<Interned>,
    #[prost(message, tag = 2)]
    pub event_names: Option<Interned>,
    #[prost(message, tag = 3)]
    pub debug_annotation_names: Option<Interned>,
}

#[derive(Message)]
pub struct Interned {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, required, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint32, tag = 1)]
    pub uuid: u32,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(uint32, tag = 5)]
    pub parent_uuid: u32,
    #[prost(message, tag = 8)]
    pub counter: Option<CounterDescriptor>,
    #[prost(uint32, tag = 11)]
    pub child_ordering: u32,
    #[prost(int32, tag = 12)]
    pub sibling_order_rank: i32,
}

impl TrackDescriptor {
    /// Its children go by their ranks.
    pub fn group(name: &str) -> TrackDescriptor {
        const EXPLICIT: u32 = 3;
        TrackDescriptor { name: name.to_owned(), child_ordering: EXPLICIT, ..Default::default() }
    }

    pub fn child(name: &str, parent_uuid: u32, sibling_order_rank: i32) -> TrackDescriptor {
        TrackDescriptor {
            name: name.to_owned(),
            parent_uuid,
            sibling_order_rank,
            ..Default::default()
        }
    }
}

#[derive(Message)]
pub struct CounterDescriptor {}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint64, tag = 3)]
    pub category_iids: u64,
    #[prost(message, repeated, tag = 4)]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, tag = 9)]
    pub r#type: u32,
    #[prost(uint64, tag = 10)]
    pub name_iid: u64,
    #[prost(uint32, tag = 11)]
    pub track_uuid: u32,
    #[prost(double, optional, tag = 44)]
    pub double_counter_value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = 47)]
    pub flow_ids: Vec<u64>,
}

pub enum EventType {
    SliceBegin = 1,
    SliceEnd,
    Instant,
    Counter,
}

impl TrackEvent {
    pub fn on(self, track_uuid: u32, r#type: EventType) -> TrackEvent {
        TrackEvent { track_uuid, r#type: r#type as u32, ..self }
    }
}

/// It has one of the values, or entries.
#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, tag = 1)]
    pub name_iid: u64,
    #[prost(bool, optional, tag = 2)]
    pub bool_value: Option<bool>,
    #[prost(int64, optional, tag = 4)]
    pub int_value: Option<i64>,
    #[prost(double, optional, tag = 5)]
    pub double_value: Option<f64>,
    #[prost(string, optional, tag = 6)]
    pub string_value: Option<String>,
    #[prost(message, repeated, tag = 11)]
    pub dict_entries: Vec<DebugAnnotation>,
}
