//! `kerntape sql`.

use anyhow::Result;

use crate::choice::ChoiceArgs;
use crate::input::Paths;
use crate::output::Format;
use crate::terminal::Progress;

#[derive(clap::Args)]
#[command(after_help = "\
The tables are kernels, copies, work, calls, spans, steps, memory, supplements, processes, devices \
and threads. Times are nanoseconds from the start of the run.")]
pub struct Args {
    /// One SELECT, in SQLite's dialect
    query: String,
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: ChoiceArgs,
}

pub fn run(args: Args) -> Result<()> {
    let progress = Progress::start("querying");
    let choice = args.choice.choice(&progress)?;
    let answer = inspect::sql::query(&args.query, &args.paths.inputs, &choice)?;
    drop(progress);
    args.format.table(&answer.table, &answer.warnings)
}
