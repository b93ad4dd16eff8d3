//! `kerntape doctor`.

mod checks;
mod child;
mod trial;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::terminal::{self, Progress};
use crate::{layout, output};

#[derive(clap::Args)]
pub struct Args {
    /// The interpreter that the job runs in
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: OsString,
    /// The folder that the run is to get [default: as for `run`]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Be the job that is traced
    #[arg(long, hide = true)]
    trial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Jobs can be recorded, but not in full.
    Warning,
    Problem,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    subject: &'static str,
    status: Status,
    message: String,
    fix: Option<String>,
}

impl Status {
    fn of(self, subject: &'static str, message: impl Into<String>) -> Check {
        Check { subject, status: self, message: message.into(), fix: None }
    }

    /// Takes a message whose last sentence is the fix, as the agent words them.
    fn with_fix(self, subject: &'static str, complaint: &str) -> Check {
        let (message, fix) = complaint.rsplit_once(". ").unzip();
        Check { fix: fix.map(str::to_owned), ..self.of(subject, message.unwrap_or(complaint)) }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.trial {
        return trial::launch().map(|()| ExitCode::SUCCESS);
    }
    let progress = Progress::start("checking");
    let checks = checks::all(&args.python, args.output);
    drop(progress);
    match args.json {
        true => output::json(&serde_json::json!({ "checks": checks }))?,
        false => terminal::print(&checks.iter().map(text).collect::<String>())?,
    }
    Ok(u8::from(checks.iter().any(|check| check.status == Status::Problem)).into())
}

fn text(check: &Check) -> String {
    let status = match check.status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Problem => "PROBLEM",
        Status::Skipped => "skipped",
    };
    let (lead, width) = (format!("{status:9}{:11}", check.subject), terminal::width());
    let paragraph = |lead: &str, text| layout::paragraph(lead, text, width.unwrap_or(usize::MAX));
    let fix = check.fix.as_ref().map(|fix| paragraph(&format!("{:20}Fix: ", ""), fix));
    paragraph(&lead, &check.message) + &fix.unwrap_or_default()
}
