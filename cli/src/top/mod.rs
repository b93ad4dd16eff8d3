//! `kerntape top`.

mod metrics;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use inspect::cells;
use inspect::live::{Activity, Latest};
use inspect::summary::KernelTime;
use inspect::table::{Table, Unit};
use inspect::wording::{count, share};
use serde_json::json;

use self::screen::Screen;
use crate::running::{Running, STATUS, status, step_ns};
use crate::{layout, output, terminal};

const KERNELS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    running: Running,
    /// The time between two looks
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Keep this file up to date for node_exporter's textfile collector, and show nothing
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
    /// Look only once, as it does when its output is no terminal
    #[arg(long)]
    once: bool,
    /// Look once, and print every figure as JSON
    #[arg(long, conflicts_with = "prometheus")]
    json: bool,
}

struct Look {
    processes: Vec<(Latest, Activity)>,
    /// Of all of them.
    kernels: Vec<KernelTime>,
    kernel_ns: u64,
}

pub fn run(args: Args) -> Result<()> {
    let is_live =
        !args.once && !args.json && (args.prometheus.is_some() || io::stdout().is_terminal());
    let mut screen = (is_live && args.prometheus.is_none()).then(Screen::open).transpose()?;
    loop {
        // A job makes its folder when it first uses a GPU.
        let is_to_come = is_live && !args.running.path.exists();
        let look = Look::at(if is_to_come { Vec::new() } else { args.running.processes()? });
        ensure!(is_live || !look.processes.is_empty(), args.running.none_found());
        match (&args.prometheus, &mut screen) {
            (Some(file), _) => metrics::write(&look, &args.running.path, file)?,
            (None, Some(screen)) => match screen.show(&look, args.interval)? {
                true => continue,
                false => return Ok(()),
            },
            (None, None) if args.json => {
                output::json(&json!({"processes": look.ranks(), "top_kernels": look.kernels}))?
            }
            (None, None) => {
                terminal::write(|out| look.write(terminal::page_width(), usize::MAX, out))?
            }
        }
        if !is_live {
            return Ok(());
        }
        thread::sleep(args.interval);
    }
}

impl Look {
    fn at(processes: Vec<Latest>) -> Look {
        let activities = Activity::of_each(&processes);
        let mut kernels = Activity::kernels_of(activities.iter().flat_map(|it| &it.kernels));
        let kernel_ns = kernels.iter().map(|kernel| kernel.total_ns).fold(0, u64::saturating_add);
        kernels.truncate(KERNELS);
        Look { processes: processes.into_iter().zip(activities).collect(), kernels, kernel_ns }
    }

    fn ranks(&self) -> Table {
        self.table_of(self.processes.iter())
    }

    fn table_of<'a>(&self, processes: impl Iterator<Item = &'a (Latest, Activity)>) -> Table {
        let mut table = Table::new(&format!("{STATUS} busy top_kernel"));
        if let [rank, .., busy, kernel] = &mut table.columns[..] {
            (rank.optional, busy.unit, kernel.unit) = (false, Unit::Share, Unit::Name);
        }
        table
            .columns
            .iter_mut()
            .filter(|it| it.key.starts_with("step"))
            .for_each(|it| it.optional = false);
        for (process, activity) in processes {
            let kernel = activity.kernels.first().map(|kernel| kernel.name.clone());
            table.push(status(process).into_iter().chain(cells![activity.busy_share, kernel]));
        }
        table
    }

    /// Where not all ranks fit, it shows those that are not recording, then the slowest.
    fn write(&self, width: usize, height: usize, out: &mut dyn Write) -> io::Result<()> {
        const OTHER_LINES: usize = 6;
        if self.processes.is_empty() {
            return writeln!(out, "Waiting for the job to use a GPU.");
        }
        let kernel_rows = self.kernels.len().min(height.saturating_sub(OTHER_LINES) / 3);
        let rank_rows = height.saturating_sub(OTHER_LINES + kernel_rows).max(1);
        let mut shown = Vec::from_iter(&self.processes);
        let mut title = count(shown.len() as u64, "process", "processes");
        if shown.len() > rank_rows {
            let is_well = |it: &Latest| it.state() == inspect::live::State::Recording;
            shown.sort_by_cached_key(|(it, _)| (is_well(it), std::cmp::Reverse(step_ns(it))));
            shown.truncate(rank_rows);
            title += &format!(", of which the {rank_rows} that stand out or are slowest");
        }
        writeln!(out, "{title}. GPU figures are of the last 5 s recorded.\n")?;
        layout::write(&self.table_of(shown.into_iter()), Some(width), out)?;
        let mut kernels = Table::new("share count name");
        kernels.columns[2].key = "kernel".to_owned();
        for kernel in &self.kernels[..kernel_rows] {
            kernels.push(cells![
                share(kernel.total_ns, self.kernel_ns),
                kernel.count,
                kernel.name.clone()
            ]);
        }
        if kernel_rows > 0 {
            writeln!(out)?;
            layout::write(&kernels, Some(width), out)?;
        }
        Ok(())
    }
}
