//! The functions in NVTX's tables. Those that differ only in their strings take the kind as `S`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::abi::{self, Attributes, Message, NARROW, Payload, Resource, SchemaAttributes, WIDE};
use super::domain::{self, Domain};
use super::ranges::{self, Event};
use super::{nccl, stacks};
use crate::guest::contain;
use crate::labels;

type Handle = Option<&'static Domain>;
type Text = *const c_void;
/// Functions under their callback ids.
type Table = Vec<(usize, *const ())>;

const NO_LEVEL: c_int = -1;

// The types of resource that have a track.
const THREAD: u32 = 0x1_0003;
const DEVICES: [u32; 2] = [0x4_0001, 0x5_0000];
const STREAMS: [u32; 2] = [0x4_0003, 0x5_0001];

macro_rules! table {
    ($($id:literal => $function:expr),* $(,)?) => { vec![$(($id, $function as *const ())),*] };
}

/// By module: the core, the driver's names, the runtime's names, and domains.
pub fn modules() -> [(u32, Table); 4] {
    let core = table! {
        1 => mark_ex, 2 => mark::<NARROW>, 3 => mark::<WIDE>,
        4 => start_ex, 5 => start::<NARROW>, 6 => start::<WIDE>, 7 => end,
        8 => push_ex, 9 => push::<NARROW>, 10 => push::<WIDE>, 11 => pop,
        12 => name_category::<NARROW>, 13 => name_category::<WIDE>,
        14 => name_thread::<NARROW>, 15 => name_thread::<WIDE>,
    };
    let driver = table! {
        1 => name_device::<NARROW>, 2 => name_device::<WIDE>,
        5 => name_stream::<NARROW>, 6 => name_stream::<WIDE>,
    };
    let runtime = table! {
        1 => name_device::<NARROW>, 2 => name_device::<WIDE>,
        3 => name_stream::<NARROW>, 4 => name_stream::<WIDE>,
    };
    let domains = table! {
        1 => domain_mark, 2 => domain_start, 3 => domain_end, 4 => domain_push, 5 => domain_pop,
        6 => name_resource, 8 => domain_name_category::<NARROW>, 9 => domain_name_category::<WIDE>,
        10 => register_string::<NARROW>, 11 => register_string::<WIDE>,
        12 => create_domain::<NARROW>, 13 => create_domain::<WIDE>,
    };
    [(1, core), (2, driver), (4, runtime), (5, domains)]
}

pub fn payload_extension() -> Table {
    table! {
        0 => register_schema, 2 => mark_payload, 3 => push_payload, 4 => pop_payload,
        5 => start_payload, 6 => domain_end, 7 => is_enabled,
    }
}

/// Each body may rely on what NVTX asks of its callers. After a panic the result is the type's zero.
macro_rules! entry_points {
    ($(fn $name:ident$(<$kind:ident>)?($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[allow(unused_unsafe)]
        #[inline]
        unsafe extern "C" fn $name$(<const $kind: u32>)?($($argument: $type),*) $(-> $result)? {
            // SAFETY: pointers are null or valid for the call, and handles are ones that we gave.
            contain(|| unsafe { $body }).unwrap_or_default()
        }
    )*};
}

entry_points! {
    fn mark<S>(text: Text) { ranges::mark(plain(S, text)) }
    fn mark_ex(attributes: *const Attributes) { domain_mark(None, attributes) }
    fn domain_mark(domain: Handle, attributes: *const Attributes) {
        ranges::mark(described(domain, attributes))
    }
    fn mark_payload(domain: Handle, first: *const Payload, count: usize) {
        ranges::mark(nameless(domain, first, count))
    }

    fn push<S>(text: Text) -> c_int {
        stacks::push_plain(&Message { spelling: S, text }.bytes()).unwrap_or(NO_LEVEL)
    }
    fn push_ex(attributes: *const Attributes) -> c_int { domain_push(None, attributes) }
    fn domain_push(domain: Handle, attributes: *const Attributes) -> c_int {
        stacks::push(described(domain, attributes)).unwrap_or(NO_LEVEL)
    }
    fn push_payload(domain: Handle, first: *const Payload, count: usize) -> c_int {
        stacks::push(nameless(domain, first, count)).unwrap_or(NO_LEVEL)
    }

    fn pop() -> c_int { stacks::pop_unnamed().unwrap_or(NO_LEVEL) }
    fn domain_pop(domain: Handle) -> c_int { domain.map_or_else(stacks::pop_unnamed, stacks::pop).unwrap_or(NO_LEVEL) }
    fn pop_payload(domain: Handle, first: *const Payload, count: usize) -> c_int {
        nccl::note_communicator(&nameless(domain, first, count).values);
        domain_pop(domain)
    }

    fn start<S>(text: Text) -> u64 { ranges::start(plain(S, text)) }
    fn start_ex(attributes: *const Attributes) -> u64 { domain_start(None, attributes) }
    fn domain_start(domain: Handle, attributes: *const Attributes) -> u64 {
        ranges::start(described(domain, attributes))
    }
    fn start_payload(domain: Handle, first: *const Payload, count: usize) -> u64 {
        ranges::start(nameless(domain, first, count))
    }
    fn end(id: u64) { ranges::end(id) }
    fn domain_end(_: Handle, id: u64) { ranges::end(id) }

    fn create_domain<S>(name: Text) -> Handle {
        (!name.is_null()).then(|| Domain::named(text(S, name)))
    }
    fn is_enabled(_: Handle) -> u8 { 1 }
    fn register_string<S>(_: Handle, text: Text) -> *const c_char {
        domain::register_string(&Message { spelling: S, text }.bytes()).as_ptr()
    }
    fn register_schema(domain: Handle, schema: Option<&SchemaAttributes>) -> u64 {
        schema.map_or(0, |schema| open(domain).schemas.register(schema))
    }

    fn name_category<S>(number: u32, name: Text) { domain_name_category::<S>(None, number, name) }
    fn domain_name_category<S>(domain: Handle, number: u32, name: Text) {
        open(domain).name_category(number, text(S, name))
    }
    fn name_thread<S>(thread: u32, name: Text) { labels::name_thread(thread, text(S, name)) }
    fn name_device<S>(device: u32, name: Text) { labels::name_device(device, text(S, name)) }
    fn name_stream<S>(stream: *mut c_void, name: Text) { labels::name_stream(stream, text(S, name)) }
    fn name_resource(_: Handle, resource: Option<&Resource>) -> *const () {
        if let Some(&Resource { identifier_type: kind, identifier, message, .. }) = resource {
            if kind == THREAD {
                labels::name_thread(identifier as u32, message.to_text());
            } else if DEVICES.contains(&kind) {
                labels::name_device(identifier as u32, message.to_text());
            } else if STREAMS.contains(&kind) {
                labels::name_stream(ptr::with_exposed_provenance_mut(identifier), message.to_text());
            }
        }
        ptr::null()
    }
}

#[inline]
fn open(handle: Handle) -> &'static Domain {
    handle.unwrap_or_else(Domain::unnamed)
}

/// # Safety
/// As for [`Message::bytes`].
unsafe fn text(spelling: u32, text: Text) -> String {
    // SAFETY: the caller's promise.
    unsafe { Message { spelling, text }.to_text() }
}

/// # Safety
/// As for [`Message::bytes`].
#[inline]
unsafe fn plain<'a>(spelling: u32, text: Text) -> Event<'a> {
    // SAFETY: the caller's promise.
    Event::plain(unsafe { Message { spelling, text }.bytes() })
}

/// # Safety
/// `attributes` must be null, or as NVTX asks of its callers.
#[inline]
unsafe fn described<'a>(domain: Handle, attributes: *const Attributes) -> Event<'a> {
    let domain = open(domain);
    // SAFETY: the caller's promise.
    unsafe {
        let Some(attributes) = attributes.as_ref() else {
            return Event { domain, ..plain(NARROW, ptr::null()) };
        };
        let values = domain.schemas.read_attributes(attributes);
        Event { domain, name: attributes.message.bytes(), category: attributes.category, values }
    }
}

/// # Safety
/// `first` must be null, or point at `count` payloads.
unsafe fn nameless(domain: Handle, first: *const Payload, count: usize) -> Event<'static> {
    let domain = open(domain);
    // SAFETY: the caller's promise.
    let values = unsafe { domain.schemas.read(abi::array(first, count)) };
    Event { domain, name: b"payload".into(), category: 0, values }
}
