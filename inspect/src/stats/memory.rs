//! What allocators did, and in which spans.

use trace_model::{MemoryEventKind, SpanKind};

use super::Answer;
use super::grouped::Query;
use crate::analysis::scene::Needs;
use crate::analysis::tally::{Merge, Most, Part, Tally, merging};
use crate::analysis::{By, Refusal};
use crate::cells;

merging! {
    pub struct Changes {
        pub allocations: u64,
        pub allocated_bytes: u64,
        pub frees: u64,
        pub freed_bytes: u64,
        pub peak_allocated: Most,
        pub peak_reserved: Most,
    }
}

pub fn memory(query: &Query) -> Result<Answer, Refusal> {
    let grouped = query.tally(|scan, tally: &mut Tally<Changes>| {
        scan.run(query.needs(Needs::Spans), |scene| {
            if scene.events.memory.is_empty() {
                return;
            }
            let (window, roles) = (scene.window, &scene.roles);
            let operators = scene.outermost(|row| roles[row].is_operator);
            let spans = scene.nearest(|row| window.span(row).kind != SpanKind::OperatorInner);
            for (index, event) in scene.events.memory.iter().enumerate() {
                if !scene.wants_host(event.thread, event.time) {
                    continue;
                }
                let among = |rows: &[Option<u32>]| {
                    Some(roles[rows[window.memory_parent(index)?]? as usize].label)
                };
                let is_reserve = matches!(
                    event.kind,
                    MemoryEventKind::ReservedAllocate | MemoryEventKind::ReservedFree
                );
                let part = |by| match by {
                    By::Place => Part::Name(scene.job.labels.of(&scene.dictionary[event.place])),
                    By::Kind => Part::Word(if is_reserve { "reserved" } else { "allocated" }),
                    By::Span => among(&spans).into(),
                    By::Name => among(&operators).or_else(|| among(&spans)).into(),
                    _ => scene.host_part(by, event.thread, event.time),
                };
                let Some(row) = tally.row(scene.job, part) else { continue };
                let (count, bytes) = match event.kind {
                    MemoryEventKind::Allocate | MemoryEventKind::ReservedAllocate => {
                        (&mut row.allocations, &mut row.allocated_bytes)
                    }
                    MemoryEventKind::Free | MemoryEventKind::ReservedFree => {
                        (&mut row.frees, &mut row.freed_bytes)
                    }
                };
                *count += 1;
                bytes.merge(event.increase_bytes.unsigned_abs());
                row.peak_allocated.note(event.peak_allocated.max(event.current_allocated));
                row.peak_reserved.note(event.peak_reserved.max(event.current_reserved));
            }
        })
    })?;
    let columns = "increase_bytes allocations allocated_bytes frees? freed_bytes? peak_bytes? peak_reserved_bytes?";
    Ok(grouped.answer(query, columns, |_, row| {
        let increase = i128::from(row.allocated_bytes) - i128::from(row.freed_bytes);
        // Producers that do not state the allocator's totals leave them at 0.
        let [peak, reserved] =
            [row.peak_allocated, row.peak_reserved].map(|it| (it.0 > 0).then_some(it.0));
        cells![
            increase,
            row.allocations,
            row.allocated_bytes,
            row.frees,
            row.freed_bytes,
            peak,
            reserved
        ]
        .into()
    }))
}
