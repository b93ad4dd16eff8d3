//! `kerntape report`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inspect::report::Report;
use inspect::wording::bytes;
use tempfile::NamedTempFile;

use crate::input::Paths;
use crate::scope::ScopeArgs;
use crate::terminal::{self, Progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The page to write
    #[arg(short, long, value_name = "OUT.html", value_parser = page_path, default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: Args) -> Result<()> {
    let page = Page::begin(&args.output)?;
    let progress = Progress::start("Reading");
    let scope = args.scope.scope(None, &progress)?;
    let inputs = inspect::open(&args.paths.inputs)?;
    let report = Report::of_run(&title(&args.paths.inputs), &inputs, &scope)?;
    drop(progress);
    terminal::warn(&report.warnings);
    page.finish(&report)
}

/// The ending also keeps a slip from replacing a trace.
pub fn page_path(text: &str) -> Result<PathBuf> {
    ensure!(text.ends_with(".html"), "the name must end in .html");
    Ok(text.into())
}

/// Without the folders above, as the page is for passing on.
pub fn title(inputs: &[impl AsRef<Path>]) -> String {
    let first = inputs[0].as_ref();
    let first = first.canonicalize().unwrap_or_else(|_| first.to_owned());
    let name = first.file_name().unwrap_or(first.as_os_str()).display();
    match inputs.len() - 1 {
        0 => name.to_string(),
        more => format!("{name} and {more} more"),
    }
}

/// A file that appears whole or not at all. It is begun first, so that a bad path costs no wait.
pub struct Page<'a> {
    path: &'a Path,
    file: NamedTempFile,
}

impl Page<'_> {
    pub fn begin(path: &Path) -> Result<Page<'_>> {
        let file = inspect::export::temporary_beside(path);
        Ok(Page { path, file: file.with_context(|| path.display().to_string())? })
    }

    pub fn finish(self, report: &Report) -> Result<()> {
        let (Page { path, mut file }, html) = (self, ::report::html(report)?);
        let written = file.write_all(html.as_bytes()).and_then(|()| Ok(file.persist(path)?));
        written.with_context(|| path.display().to_string())?;
        terminal::say(&format!("wrote {} ({})", path.display(), bytes(html.len() as u64)));
        Ok(())
    }
}
