//! What `top` shows, in Prometheus's text format.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use inspect::export::temporary_beside;
use inspect::live::{Activity, Latest, State};
use inspect::wording::{share, short_name};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use super::Look;
use crate::running::step_ns;

const NAME_LETTERS: usize = 100;

type Figure = fn(&Latest, &Activity) -> Option<f64>;

const GAUGES: [(&str, &str, Figure); 5] = [
    ("up", "Whether the process is alive", |it, _| Some(it.state().is_alive().into())),
    ("recording", "Whether it records, and its GPU's work goes on", |it, _| {
        Some((it.state() == State::Recording).into())
    }),
    ("step", "The number of its current step", |it, _| Some(it.info.pace.as_ref()?.step as f64)),
    ("step_seconds", "The running median of its steps", |it, _| Some(step_ns(it)? as f64 / 1e9)),
    ("gpu_busy_ratio", "Of the last 5 s recorded", |_, activity| activity.busy_share),
];

/// The collector never sees half a file.
pub fn write(look: &Look, run: &Path, file: &Path) -> Result<()> {
    let text = text(look, run)?;
    let replace = || -> Result<()> {
        let mut temporary = temporary_beside(file)?;
        temporary.write_all(text.as_bytes())?;
        Ok(temporary.persist(file).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", file.display()))
}

fn text(look: &Look, run: &Path) -> Result<String> {
    let run =
        std::path::absolute(run)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let registry =
        Registry::new_custom(Some("kerntape".into()), Some(HashMap::from([("run".into(), run)])))?;
    let gauge = |name, help, label| -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), &[label])?;
        registry.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    };
    let lost =
        CounterVec::new(Opts::new("lost_records_total", "Records that the tape lacks"), &["rank"])?;
    registry.register(Box::new(lost.clone()))?;

    // No label has a pid, so that workers that come and go add no series. The eldest stands for a rank.
    let mut by_rank = BTreeMap::<_, Vec<_>>::new();
    for process in &look.processes {
        by_rank.entry(process.0.info.rank.unwrap_or(0).to_string()).or_default().push(process);
    }
    for (name, help, figure) in GAUGES {
        let gauge = gauge(name, help, "rank")?;
        for (rank, processes) in &by_rank {
            let eldest =
                processes.iter().min_by_key(|(it, _)| (!it.state().is_alive(), it.info.start_ns));
            if let Some(value) = eldest.and_then(|(process, activity)| figure(process, activity)) {
                gauge.with_label_values(&[rank]).set(value);
            }
        }
    }
    for (rank, processes) in &by_rank {
        let records = processes.iter().map(|(it, _)| it.info.losses.records() as f64);
        lost.with_label_values(&[rank]).inc_by(records.sum());
    }
    let kernels = gauge(
        "kernel_time_ratio",
        "Of all kernels' time, for the ten that took longest",
        "kernel",
    )?;
    for kernel in &look.kernels {
        let label = short_name(&kernel.name, NAME_LETTERS);
        kernels.with_label_values(&[&label]).add(share(kernel.total_ns, look.kernel_ns));
    }
    Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
}
