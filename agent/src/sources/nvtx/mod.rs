//! An NVTX back end. Each library that embeds NVTX asks to have its tables of functions filled.

mod abi;
mod domain;
mod entry_points;
mod nccl;
mod payload;
mod ranges;
mod stacks;
mod trigger;

use std::ptr;

pub use self::abi::{Extension, GetExportTable};
pub(super) use self::ranges::begin_early_ranges;

const CALLBACK_TABLES: u32 = 1;
const PAYLOAD_EXTENSION: u16 = 2;
/// The revisions of the payload extension that are laid out as in `abi`.
const PAYLOAD_REVISIONS: [u16; 2] = [0x103, 0x104];

/// # Safety
/// `get_export_table` must be the one that NVTX passes.
pub unsafe fn fill_tables(get_export_table: GetExportTable) {
    // SAFETY: NVTX has a slot for each id up to the highest that it states.
    unsafe {
        let Some(tables) = get_export_table(CALLBACK_TABLES) else { return };
        for (module, functions) in entry_points::modules() {
            let (mut slots, mut highest) = (ptr::null(), 0);
            if (tables.get)(module, &mut slots, &mut highest) != 0 {
                for (id, function) in
                    functions.into_iter().filter(|&(id, _)| id <= highest as usize)
                {
                    if let Some(slot) = (*slots.add(id)).as_mut() {
                        *slot = function;
                    }
                }
            }
        }
    }
}

/// # Safety
/// `extension` must be the one that NVTX passes.
pub unsafe fn fill_extension(extension: &Extension) {
    if extension.module == PAYLOAD_EXTENSION && PAYLOAD_REVISIONS.contains(&extension.compatibility)
    {
        // SAFETY: NVTX has as many segments and slots as it states.
        unsafe {
            let Some(segment) = abi::array(extension.segments, extension.segment_count).first()
            else {
                return;
            };
            for (id, function) in entry_points::payload_extension() {
                if id < segment.slot_count {
                    segment.slots.add(id).write(function);
                }
            }
        }
    }
}
