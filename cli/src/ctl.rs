//! `kerntape ctl`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use agent::{Order, Request};
use anyhow::{Context, Result, ensure};
use inspect::analysis::process_label;
use inspect::export;
use inspect::live::Latest;
use inspect::table::Table;
use tempfile::{NamedTempFile, TempPath};
use trace_model::tape::chrome_name;

use crate::output::Format;
use crate::running::{Running, STATUS, status};
use crate::terminal::{self, Progress};

const POLL_PERIOD: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    action: Action,
    #[command(flatten)]
    running: Running,
    /// How long to wait for the processes to answer
    #[arg(long, value_name = "TIME", default_value = "70s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Record from now on
    Start,
    /// Switch CUPTI off. The job goes on
    Stop,
    /// Write the last million events as a Chrome trace, in a new folder within the run's
    Dump,
    /// Show what each process is doing
    Status,
}

pub fn run(args: Args) -> Result<()> {
    let processes = args.running.processes()?;
    ensure!(!processes.is_empty(), args.running.none_found());
    let user = rustix::process::geteuid().as_raw();
    ensure!(processes.iter().all(|it| it.owner == user), "only the job's owner may control it");
    let living = Vec::from_iter(processes.iter().filter(|it| it.state().is_alive()));
    let order = match args.action {
        Action::Start => Some(Order::Start),
        Action::Stop => Some(Order::Stop),
        Action::Dump => (!living.is_empty()).then_some(Order::Flush),
        Action::Status => None,
    };
    if let Some(order) = order {
        ensure!(!living.is_empty(), "the job has ended");
        ask(&living, order, &args)?;
    }

    let processes = args.running.processes()?;
    let mut table = Table::new(&format!("{STATUS} file?"));
    let dumps = (args.action == Action::Dump).then(|| dump_folder(&processes)).transpose()?;
    for process in &processes {
        let file = dumps.as_ref().map(|folder| dump(process, folder)).transpose()?;
        table.push(
            status(process).into_iter().chain([file.map(|it| it.display().to_string()).into()]),
        );
    }
    args.format.table(&table, &[])
}

/// Returns once each has carried out the order, or ended.
fn ask(processes: &[&Latest], order: Order, args: &Args) -> Result<()> {
    let (_progress, started, id) =
        (Progress::start("Waiting"), Instant::now(), crate::run::now_ns());
    let post = |process: &&Latest| -> Result<TempPath> {
        // Only its owner can read or write such a file.
        let mut file = NamedTempFile::new_in(folder_of(process))?;
        file.write_all(&serde_json::to_vec(&Request {
            order,
            id,
            start_ns: process.info.start_ns,
        })?)?;
        let path = folder_of(process).join(Request::file_name(&process.stem));
        file.persist(&path)?;
        Ok(TempPath::try_from_path(path)?)
    };
    let posted: Result<Vec<_>> = processes.iter().map(post).collect();
    let _posted =
        posted.with_context(|| format!("cannot write to {}", args.running.path.display()))?;
    let asked = std::collections::BTreeSet::from_iter(processes.iter().map(|it| &it.stem));
    loop {
        thread::sleep(POLL_PERIOD);
        let mut late = args.running.processes()?;
        late.retain(|it| {
            asked.contains(&it.stem) && it.state().is_alive() && it.info.answered < Some(id)
        });
        let Some(Latest { info, .. }) = late.first() else { return Ok(()) };
        let (label, count) = (process_label(info.rank, info.pid), late.len());
        ensure!(
            started.elapsed() < args.timeout,
            "{count} did not answer in time, {label} among them"
        );
    }
}

fn folder_of(process: &Latest) -> &Path {
    process.segments[0].parent().unwrap_or(Path::new("."))
}

fn dump_folder(processes: &[Latest]) -> Result<PathBuf> {
    let run = folder_of(processes.first().context("the tapes are gone")?);
    let folder = (1..)
        .map(|number| run.join(format!("dump-{number}")))
        .find(|it| !it.exists())
        .unwrap_or_default();
    fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

fn dump(process: &Latest, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(chrome_name(&process.stem));
    let inputs = inspect::open(&process.segments)?;
    terminal::warn(&inputs.warnings);
    export::chrome_of_last(
        inputs.processes.first().context("its tape is gone")?,
        agent::EVENTS_AT_EXIT,
        &path,
    )?;
    Ok(path)
}
