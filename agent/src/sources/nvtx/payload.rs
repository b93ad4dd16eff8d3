//! The numbers that an event carries: one plain value, or structs whose schemas were registered.

use serde_json::Value;

use super::abi::{self, Attributes, Message, NARROW, Payload, SchemaAttributes};

const EXTENDED_PAYLOAD: u32 = 0xDFBD_0009;
const STATIC_SCHEMA: u64 = 1;
const FIRST_GIVEN_ID: u64 = 1 << 32;
const HAS_ENTRY_COUNT: u64 = 1 << 5;
const HAS_PACKING: u64 = 1 << 7;
const HAS_ID: u64 = 1 << 8;

/// An event's values, by name.
pub type Values = Vec<(&'static str, Value)>;

#[derive(Clone, Copy)]
enum Number {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

struct Entry {
    name: String,
    number: Number,
    offset: usize,
}

pub struct Schemas(boxcar::Vec<(u64, Vec<Entry>)>);

impl Number {
    fn of_entry(kind: u64) -> Option<Number> {
        Some(match kind {
            1 | 11 => Number::Signed(1),
            3 | 13 => Number::Signed(2),
            5 | 15 => Number::Signed(4),
            7 | 9 | 17 => Number::Signed(8),
            2 | 12 => Number::Unsigned(1),
            4 | 14 => Number::Unsigned(2),
            6 | 16 => Number::Unsigned(4),
            8 | 10 | 18 | 22 | 23 => Number::Unsigned(8),
            19 | 43 => Number::Float(4),
            20 | 44 => Number::Float(8),
            _ => return None,
        })
    }

    fn of_plain_payload(kind: u32) -> Option<Number> {
        use Number::*;
        let numbers = [Unsigned(8), Signed(8), Float(8), Unsigned(4), Signed(4), Float(4)];
        numbers.get((kind as usize).checked_sub(1)?).copied()
    }

    fn size(self) -> usize {
        let (Number::Signed(size) | Number::Unsigned(size) | Number::Float(size)) = self;
        size
    }

    fn read(self, bytes: &[u8]) -> Option<Value> {
        let mut word = [0; 8];
        word[..self.size()].copy_from_slice(bytes.get(..self.size())?);
        let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * self.size());
        Some(match self {
            Number::Unsigned(_) => bits.into(),
            Number::Signed(_) => ((bits << unused).cast_signed() >> unused).into(),
            Number::Float(4) => f32::from_bits(bits as u32).into(),
            Number::Float(_) => f64::from_bits(bits).into(),
        })
    }
}

impl Schemas {
    pub const fn new() -> Schemas {
        Schemas(boxcar::Vec::new())
    }

    /// Returns the schema's id. Of its entries, only single numbers at known places are kept.
    ///
    /// # Safety
    /// `schema` must be as NVTX asks of its callers.
    pub unsafe fn register(&self, schema: &SchemaAttributes) -> u64 {
        let has = |field| schema.mask & field != 0;
        let given = FIRST_GIVEN_ID + self.0.count() as u64;
        let id = if has(HAS_ID) && schema.id != 0 { schema.id } else { given };
        let packing = if has(HAS_PACKING) && schema.packing > 0 { schema.packing } else { 8 };
        let count = if has(HAS_ENTRY_COUNT) && schema.entry_count > 0 {
            schema.entry_count
        } else {
            usize::MAX
        };
        let count =
            if schema.kind == STATIC_SCHEMA && !schema.entries.is_null() { count } else { 0 };
        // SAFETY: there are that many entries, or else one of kind 0 ends them.
        let listed = (0..count).map(|index| unsafe { &*schema.entries.add(index) });

        let (mut entries, mut last_end) = (Vec::new(), Some(0usize));
        for entry in listed.take_while(|entry| entry.kind != 0) {
            let number = Number::of_entry(entry.kind).filter(|_| entry.flags == 0);
            let offset = number.and_then(|number| match entry.offset {
                0 => last_end?.checked_next_multiple_of(number.size().min(packing)),
                stated => Some(stated as usize),
            });
            last_end = number.zip(offset).and_then(|(number, at)| at.checked_add(number.size()));
            if let Some((number, offset)) = number.zip(offset) {
                // SAFETY: the caller's promise.
                let name = unsafe { Message { spelling: NARROW, text: entry.name }.to_text() };
                entries.push(Entry { name, number, offset });
            }
        }
        if self.entries(id).is_none() {
            self.0.push((id, entries));
        }
        id
    }

    /// # Safety
    /// `attributes` must be as NVTX asks of its callers.
    pub unsafe fn read_attributes(&'static self, attributes: &Attributes) -> Values {
        let Attributes { payload_type, payload_count, payload, .. } = *attributes;
        if payload_type == EXTENDED_PAYLOAD {
            let first = std::ptr::with_exposed_provenance(usize::from_ne_bytes(payload));
            // SAFETY: the caller's promise.
            return unsafe { self.read(abi::array(first, payload_count as usize)) };
        }
        let value = Number::of_plain_payload(payload_type).and_then(|it| it.read(&payload));
        Vec::from_iter(value.map(|value| ("payload", value)))
    }

    /// # Safety
    /// Each payload must have the bytes that it states.
    pub unsafe fn read(&'static self, payloads: &[Payload]) -> Values {
        let mut values = Values::new();
        for payload in payloads.iter().filter(|payload| payload.size <= isize::MAX as usize) {
            // SAFETY: the caller's promise.
            let bytes = unsafe { abi::array(payload.bytes, payload.size) };
            for Entry { name, number, offset } in self.entries(payload.schema).unwrap_or_default() {
                let name = if name.is_empty() { "payload" } else { name };
                values.extend(bytes.get(*offset..).and_then(|at| Some((name, number.read(at)?))));
            }
        }
        values
    }

    fn entries(&self, id: u64) -> Option<&[Entry]> {
        self.0.iter().find(|(_, schema)| schema.0 == id).map(|(_, schema)| schema.1.as_slice())
    }
}
