//! Who this process is, and its place in its job.

use std::collections::BTreeMap;
use std::env;

use trace_model::ProcessInfo;

use crate::{clock, secrets};

/// In each list the first that is set wins.
const RANK: &[&str] =
    &["RANK", "PADDLE_TRAINER_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];
const WORLD_SIZE: &[&str] =
    &["WORLD_SIZE", "PADDLE_TRAINERS_NUM", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"];
const RESTART_COUNT: &[&str] = &["TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"];
/// No variable outside these lists is stored, as any other can hold a secret.
const OTHERS: &[&str] = &[
    "LOCAL_RANK",
    "SLURM_JOB_ID",
    "TORCHELASTIC_RUN_ID",
    "CUDA_VISIBLE_DEVICES",
    "KERNTAPE_RANKS",
];

/// The tape restates the command line often.
const MAX_COMMAND_BYTES: usize = 4096;

pub fn this_process() -> ProcessInfo {
    let environment: BTreeMap<String, String> = ([RANK, WORLD_SIZE, RESTART_COUNT, OTHERS]
        .concat())
    .into_iter()
    .filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)))
    .collect();
    ProcessInfo {
        pid: std::process::id().into(),
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        command: command(),
        rank: rank(),
        world_size: number(WORLD_SIZE),
        restart_count: number(RESTART_COUNT),
        start_ns: clock::now_ns(),
        environment,
        ..ProcessInfo::default()
    }
}

pub fn rank() -> Option<u32> {
    number(RANK)
}

fn number(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|name| env::var(name).ok()?.trim().parse().ok())
}

/// The system's id, which CUPTI is asked to use too.
pub fn this_thread() -> u64 {
    rustix::thread::gettid().as_raw_pid() as u64
}

pub fn this_threads_name() -> Option<String> {
    rustix::thread::name().ok().map(|name| name.to_string_lossy().into_owned())
}

/// `[rank<N>-]<host>-<pid>`
pub fn file_stem(process: &ProcessInfo) -> String {
    let rank = process.rank.map(|rank| format!("rank{rank}-")).unwrap_or_default();
    format!("{rank}{}-{}", process.host.replace('/', "_"), process.pid)
}

fn command() -> Vec<String> {
    let mut arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let mut bytes = 0;
    let fitting = arguments.by_ref().take_while(|argument| {
        bytes += argument.len() + 1;
        bytes <= MAX_COMMAND_BYTES
    });
    let mut command = secrets::mask(&fitting.collect::<Vec<_>>());
    if bytes > MAX_COMMAND_BYTES {
        command.push("...".into());
    }
    command
}
