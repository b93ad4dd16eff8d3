//! Any bytes are refused, or give events that our own Chrome trace of them has too.

#![no_main]

use inspect::{Keep, Process, read};
use kerntape_fuzz::as_chrome_trace;
use trace_model::Events;
use trace_model::tree::Builder;

fn counts(events: &Events) -> [usize; 4] {
    [events.calls.len(), events.device.len(), events.memory.len(), events.supplements.len()]
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for Process { info, dictionary, events, .. } in read(bytes, Keep::AllArgs).unwrap_or_default() {
        let expected = counts(&events);
        let trace = as_chrome_trace(&info, &dictionary, &Builder::build(events, &dictionary));
        let again = read(&trace[..], Keep::AllArgs).unwrap();
        assert_eq!((again.len(), counts(&again[0].events)), (1, expected));
    }
});
