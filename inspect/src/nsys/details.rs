//! What is known of the processes that have events: names, ranks and GPUs.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_model::DeviceProperties;

use super::database::{Database, Row};
use super::{Session, low_half, process_of};
use crate::Cause;

pub(super) fn read(database: &Database, session: &mut Session) -> Result<(), Cause> {
    let Session { processes, strings, thread_names, .. } = session;
    database.each_row("PROCESSES", "globalPid name", |row| {
        if let Some(recorded) = processes.get_mut(&process_of(row.wide_number(0))) {
            recorded.process.info.command = Vec::from_iter(row.text(1).map(Into::into));
        }
    })?;
    database.each_row("MPI_RANKS", "globalTid rank", |row| {
        if let Some(recorded) = processes.get_mut(&process_of(row.wide_number(0))) {
            recorded.process.info.rank = row.integer(1).and_then(|rank| rank.try_into().ok());
        }
    })?;
    database.each_row("ThreadNames", "globalTid nameId", |row| {
        thread_names
            .entry(row.wide_number(0))
            .or_insert_with(|| strings.get(row.integer(1)).into());
    })?;

    let mut gpus = BTreeMap::new();
    database.each_row("TARGET_INFO_GPU", GPU_COLUMNS, |row| {
        _ = gpus.insert(row.number(0), gpu(&row))
    })?;
    // Each process can number the GPUs in its own way.
    let mut numbered = FxHashMap::<u64, Vec<_>>::default();
    database.each_row("TARGET_INFO_CUDA_DEVICE", "pid gpuId cudaId", |row| {
        let gpu = gpus
            .get(&row.number(1))
            .map(|gpu| DeviceProperties { id: row.number(2), ..gpu.clone() });
        numbered.entry(row.wide_number(0)).or_default().extend(gpu);
    })?;

    for (&id, recorded) in processes {
        let (info, events) = (&mut recorded.process.info, &recorded.process.events);
        info.devices =
            numbered.remove(&low_half(id)).unwrap_or_else(|| gpus.values().cloned().collect());
        info.devices.sort_by_key(|gpu| gpu.id);
        let threads: FxHashSet<u64> = (events.spans.iter().map(|span| span.thread))
            .chain(events.calls.iter().map(|call| call.thread))
            .collect();
        let named = |thread| Some((thread, thread_names.remove(&(id << 24 | thread))?));
        info.thread_names = threads.into_iter().filter_map(named).collect();
    }
    Ok(())
}

const GPU_COLUMNS: &str = "id cuDevice name uuid totalMemory computeMajor computeMinor \
    maxThreadsPerBlock maxWarpsPerSm threadsPerWarp maxBlocksPerSm maxRegistersPerBlock \
    maxRegistersPerSm maxShmemPerBlock maxShmemPerBlockOptin maxShmemPerSm smCount";

fn gpu(row: &Row) -> DeviceProperties {
    DeviceProperties {
        id: row.integer(1).map_or(row.number(0), |ordinal| ordinal as u32),
        name: row.text(2).unwrap_or_default().into(),
        uuid: row.text(3).unwrap_or_default().into(),
        total_global_mem: row.wide_number(4),
        compute_major: row.number(5),
        compute_minor: row.number(6),
        max_threads_per_block: row.number(7),
        max_threads_per_multiprocessor: row.number(8).saturating_mul(row.number(9)),
        warp_size: row.number(9),
        max_blocks_per_multiprocessor: row.number(10),
        regs_per_block: row.number(11),
        regs_per_multiprocessor: row.number(12),
        shared_mem_per_block: row.number(13),
        shared_mem_per_block_optin: row.number(14),
        shared_mem_per_multiprocessor: row.number(15),
        num_sms: row.number(16),
    }
}
