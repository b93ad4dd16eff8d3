//! `kerntape run`.

mod deaths;
mod job;
pub mod library;
mod rescue;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use agent::injection::{self, LIBRARY_NAME};
use agent::{Options, SETTINGS, Setting};
use anyhow::{Context, Error, Result};
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use self::deaths::Deaths;
pub use self::deaths::now_ns;
use self::rescue::Rescue;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Each option is also a variable, which works with bare LD_PRELOAD too.")]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Print the path of the library to preload, and run nothing
    #[arg(long)]
    print_lib: bool,
    /// The job, with its arguments
    #[arg(required_unless_present = "print_lib", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The agent's settings that were given, as flags or as variables.
struct Settings(Vec<(&'static Setting, OsString)>);

impl clap::Args for Settings {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(SETTINGS.iter().map(|setting| {
            let flag = (Arg::new(setting.name).long(setting.name).short(setting.short))
                .help(setting.help)
                .env(setting.variable())
                .hide_env_values(true)
                .action(ArgAction::Set)
                .value_parser(value_parser!(OsString));
            match setting.value_name {
                Some(name) => flag.value_name(name),
                None => flag.num_args(0).default_missing_value("1"),
            }
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &'static Setting| {
            Some((setting, matches.get_one::<OsString>(setting.name)?.clone()))
        };
        Ok(Settings(SETTINGS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|settings| *self = settings)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let library = library::path()?;
    if args.print_lib {
        terminal::print(&format!("{}\n", library.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (program, arguments) = args.command.split_first().context("there is no job to run")?;
    let mut command = Command::new(program);
    command.args(arguments);
    let options = configure(&mut command, &args.settings)?;
    preload(&mut command, &library)?;

    let rescue = Rescue::before_job(&options.output);
    let deaths = Deaths::watch(&options.output);
    let status = match job::run(&mut command) {
        Ok(status) => status,
        Err(error) => return Ok(not_started(program, &error)),
    };
    deaths.into_iter().for_each(|deaths| deaths.finish(status));
    rescue.after_job(options.json);
    Ok(job::exit_like(status))
}

/// Checks the settings, and passes them on in a form that holds wherever the job changes directory to.
fn configure(command: &mut Command, settings: &Settings) -> Result<Options> {
    let mut options = Options::default();
    for (setting, value) in &settings.0 {
        if !value.is_empty() {
            let label = format!("--{} ({})", setting.name, setting.variable());
            setting.apply_as(&label, &mut options, value).map_err(Error::msg)?;
        }
        command.env(setting.variable(), value);
    }
    options.windows.conflict().map_or(Ok(()), |conflict| Err(Error::msg(conflict)))?;
    options.make_output_absolute();
    writable_place(&options.output)?;
    command.envs(options.paths());
    Ok(options)
}

/// The nearest folder that exists on the way to `output`.
pub fn writable_place(output: &Path) -> Result<&Path> {
    let nearest = output.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
    tempfile::tempfile_in(nearest)
        .map_err(|error| io::Error::from(error.kind()))
        .with_context(|| format!("cannot write to {}", output.display()))?;
    Ok(nearest)
}

pub fn preload(command: &mut Command, library: &Path) -> Result<()> {
    if let Some(complaint) = injection::foreign_injection() {
        anyhow::bail!(complaint);
    }
    let mut add = |variable: &str, path: &Path| {
        let others = env::var_os(variable).filter(|others| !others.is_empty());
        let paths = others.iter().flat_map(env::split_paths).chain([path.to_owned()]);
        let list = env::join_paths(paths).with_context(|| format!("{}", library.display()))?;
        command.env(variable, list);
        Ok(())
    };
    // The loader splits LD_PRELOAD at spaces too, and LD_LIBRARY_PATH only at colons.
    match library.parent().filter(|folder| folder.as_os_str().as_bytes().contains(&b' ')) {
        Some(folder) => {
            add("LD_LIBRARY_PATH", folder).and(add("LD_PRELOAD", LIBRARY_NAME.as_ref()))
        }
        None => add("LD_PRELOAD", library),
    }
}

/// The status is a shell's.
fn not_started(program: &OsStr, error: &io::Error) -> ExitCode {
    terminal::say(&format!("error: cannot run {}: {error}", program.display()));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
