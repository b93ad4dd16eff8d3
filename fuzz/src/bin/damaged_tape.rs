//! A tape with cut or changed bytes gives only events that it had, and owns up to those it lacks.

#![no_main]

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kerntape_fuzz::{Edit, SAMPLE, play};
use trace_model::{Api, ProcessInfo, Span, UNFINISHED, Work, tape};

/// Each event is spelled out, as ids differ once some are missing.
struct Reading {
    info: ProcessInfo,
    events: BTreeSet<String>,
    /// What a finished span would be if its end were lost.
    notices: BTreeSet<String>,
}

fn read(bytes: &[u8]) -> Result<Reading, tape::Error> {
    let (mut events, mut notices) = (BTreeSet::new(), BTreeSet::new());
    let info = play(bytes, |_, names, window| {
        let all = window.events();
        for &Span { start, end, thread, name, fields, kind } in &all.spans {
            let (name, fields) = (&names[name], fields.map(|id| &names[id]));
            let spelled = |end| format!("{:?}", (start, end, thread, name, fields, kind));
            events.insert(spelled(end));
            notices.insert(spelled(UNFINISHED));
        }
        for call in &all.calls {
            let Api { name, domain, callback_id, .. } = names[call.api];
            let place = (call.start, call.end, call.thread, call.correlation);
            events.insert(format!("{:?}", (place, &names[name], domain, callback_id)));
        }
        for event in &all.device {
            let Work { name, device, stream, detail, .. } = names[event.work];
            let place = (event.start, event.end, event.correlation, device, stream);
            events.insert(format!("{:?}", (place, &names[name], detail)));
        }
        for event in &all.memory {
            let change = (event.kind, event.address, event.increase_bytes, &names[event.place]);
            events.insert(format!("{:?}", (event.time, event.thread, change)));
        }
        events.extend(all.supplements.iter().map(|supplement| format!("{supplement:?}")));
    })?;
    Ok(Reading { info, events, notices })
}

libfuzzer_sys::fuzz_target!(|edits: Vec<Edit>| {
    static WHOLE: LazyLock<Reading> = LazyLock::new(|| read(SAMPLE).unwrap());
    let mut bytes = SAMPLE.to_vec();
    edits.iter().for_each(|edit| edit.apply(&mut bytes));
    let Ok(Reading { info, events, .. }) = read(&bytes) else { return };
    for event in &events {
        assert!(WHOLE.events.contains(event) || WHOLE.notices.contains(event), "{event}");
    }
    // A notice of a span that never closed is counted nowhere.
    let is_finished = |event: &&String| !WHOLE.notices.contains(*event);
    if WHOLE.events.difference(&events).any(|event| is_finished(&event)) {
        assert!(!info.complete || info.omitted_events > WHOLE.info.omitted_events, "{info:?}");
    }
});
