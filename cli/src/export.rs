//! `kerntape export`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use inspect::export::{self, Format, Part, Weight};
use inspect::wording::{count, duration};

use crate::choice::ChoiceArgs;
use crate::input::Paths;
use crate::terminal::{self, Progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The file to write: OUT.json, OUT.json.gz, OUT.pftrace, OUT.tape, OUT.sqlite, OUT.folded, or the folder OUT.parquet
    #[arg(short, long, value_name = "OUT", value_parser = Output::parse)]
    output: Output,
    /// Put all processes in one Chrome trace, and not in OUT-rank0.json and so on
    #[arg(long)]
    merge: bool,
    /// Whose time folded stacks show [default: the GPU's, if it has any]
    #[arg(long, value_parser = ["gpu", "host"])]
    weight: Option<String>,
    /// The run's name in OUT.parquet [default: that of the input's folder]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run: Option<String>,
    #[command(flatten)]
    choice: ChoiceArgs,
}

#[derive(Clone)]
struct Output {
    stem: String,
    extension: &'static str,
    format: Format,
}

impl Output {
    fn parse(text: &str) -> Result<Output> {
        // A shell completes the name of a folder with a slash.
        let text = text.trim_end_matches('/');
        let output = Format::EXTENSIONS.into_iter().find_map(|(extension, format)| {
            Some(Output { stem: text.strip_suffix(extension)?.to_owned(), extension, format })
        });
        let extensions = Format::EXTENSIONS.map(|(extension, _)| extension).join(", ");
        output.with_context(|| format!("the name must end in {extensions}"))
    }

    fn path(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}{}", self.stem, self.extension).into()
    }
}

pub fn run(args: Args) -> Result<()> {
    let mut format = args.output.format;
    if let Some(weight) = &args.weight {
        ensure!(format == Format::Folded(None), "--weight is for OUT.folded");
        format = Format::Folded(Some(if weight == "gpu" { Weight::Gpu } else { Weight::Host }));
    }
    ensure!(args.run.is_none() || format == Format::Parquet, "--run is for OUT.parquet");
    let merges = args.merge || !format.is_chrome();
    let progress = Progress::start("exporting");
    let mut choice = args.choice.choice(&progress)?;
    choice.aligns &= merges && format != Format::Parquet;
    let inputs = inspect::open_keeping(&args.paths.inputs, format.keep(), Ok)?;
    let mut selection = choice.of(&inputs.processes)?;
    selection.parts.iter_mut().for_each(|part| part.run.clone_from(&args.run));

    let parts = &selection.parts[..];
    let files = match merges || parts.len() == 1 {
        true => vec![(args.output.path(""), parts)],
        false => own_paths(parts, &args.output).zip(parts.chunks(1)).collect(),
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| inputs.includes(path)) {
        bail!("{} is one of the inputs: give -o another name", path.display());
    }
    let counts = files.iter().map(|(path, parts)| export::write(parts, format, path));
    let counts = counts.collect::<Result<Vec<_>, _>>()?;
    drop(progress);

    terminal::warn(&inputs.warnings);
    terminal::warn(&selection.warnings);
    for ((path, parts), &events) in files.iter().zip(&counts) {
        terminal::say(&format!("wrote {} ({})", path.display(), contents(parts, events)));
    }
    if files.len() > 1 {
        terminal::say(
            "each process has a file, as HTA wants it; --merge puts them on one timeline",
        );
    }
    if choice.offsets.is_some() && counts.iter().all(|&events| events == 0) {
        terminal::warn(&["nothing was recorded between --from and --to".to_owned()]);
    }
    Ok(())
}

/// A different file for each process.
fn own_paths(parts: &[Part], output: &Output) -> impl Iterator<Item = PathBuf> {
    let mut taken = HashSet::new();
    parts.iter().map(move |Part { info, .. }| {
        let name = info.rank.map_or(format!("-pid{}", info.pid), |rank| format!("-rank{rank}"));
        let mut suffix = name.clone();
        let mut number = 1;
        while !taken.insert(suffix.clone()) {
            number += 1;
            suffix = format!("{name}-{number}");
        }
        output.path(&suffix)
    })
}

fn contents(parts: &[Part], events: u64) -> String {
    let mut text = count(events, "event", "events");
    if parts.len() > 1 {
        text += &format!(" of {} processes", parts.len());
    }
    let shifts = parts.iter().map(|part| part.info.clock_shift_ns.unsigned_abs());
    if let Some(largest) = shifts.max().filter(|&shift| shift > 0) {
        text += &format!(", with clocks moved by up to {}", duration(largest));
    }
    text
}
