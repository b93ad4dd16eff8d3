//! The examples at the foot of each `--help`.

/// Each is shown under the subcommand that it begins with.
const EXAMPLES: &[(&str, &str)] = &[
    ("run -o run -- python train.py", "Record a job into the folder run"),
    ("run -o run -- torchrun --nproc-per-node 8 train.py", "Record all of its ranks"),
    ("run --ranks 0,8 --keep 500MiB -- python train.py", "Record less"),
    ("run --keep 10m --on-slow-step 2x -- python train.py", "Leave it on, and save slow steps"),
    ("run --steps 100:110 -- python train.py", "Record ten steps"),
    ("summary run", "Where did the time go?"),
    ("summary --json --steps 10-20 trace.json.gz", "Part of torch.profiler's trace, for a script"),
    ("stats kernels run --top 20", "The kernels with the most time"),
    ("stats idle run --by cause,name", "Why the GPU waited"),
    ("stats ranks run --csv", "Whom the others wait for"),
    ("tree run --min-share 2%", "What launched the work that matters"),
    ("diff before after --fail-above 5%", "Fail if the median step got 5% slower"),
    ("diff before after -o diff.html", "Also write the comparison as a page"),
    ("report -o report.html run", "One file to send to a colleague"),
    ("report -o slow.html --steps 500-600 --ranks 0-7 run", "A page about a part of the run"),
    ("view run", "Browse it in Perfetto"),
    ("view --steps 120-122 --ranks 0,7 run", "Three steps of two ranks"),
    ("view --from 2h --to 2h10s --port 9100 run", "Ten seconds of a long run, on a fixed port"),
    (
        "sql 'SELECT name, median(duration_ns) FROM kernels GROUP BY name' run",
        "Each kernel's median",
    ),
    ("export -o step.json --merge --steps 120 run", "One step of all ranks, on one timeline"),
    ("export -o run.pftrace run", "Perfetto's own format, which is small"),
    ("export -o small.tape trace.json.gz", "Make a trace small, and quick to read"),
    ("export -o runs.parquet run", "Tables for Spark, DuckDB, pandas or Polars"),
    ("postmortem run", "Which rank do the others wait for?"),
    ("postmortem run --attempt 0", "Why was the job restarted?"),
    ("top run", "Watch every rank"),
    ("top run --local --prometheus kerntape.prom", "Metrics of this machine's ranks"),
    ("ctl stop run --ranks 8-15", "Stop recording some ranks"),
    ("ctl dump run", "Save what all have done lately"),
    ("doctor", "Can jobs be recorded here?"),
    ("doctor --python .venv/bin/python -o /scratch/run", "Check another Python, and another disk"),
    ("completions bash", "In ~/.bashrc: source <(kerntape completions bash)"),
];
const FIRST_STEPS: [&str; 3] = ["doctor", "run", "summary"];

pub fn add_to(command: clap::Command) -> clap::Command {
    let first_steps = FIRST_STEPS.iter().filter_map(|name| of(name).next());
    command.after_help(text(first_steps)).mut_subcommands(|subcommand| {
        let before = subcommand.get_after_help().map(|help| format!("{help}\n\n"));
        let examples = text(of(subcommand.get_name()));
        subcommand.after_help(before.unwrap_or_default() + &examples)
    })
}

fn of(subcommand: &str) -> impl Iterator<Item = &(&str, &str)> {
    EXAMPLES.iter().filter(move |(line, _)| line.split(' ').next() == Some(subcommand))
}

fn text<'a>(examples: impl Iterator<Item = &'a (&'a str, &'a str)>) -> String {
    let lines = examples.map(|(line, purpose)| format!("\n  # {purpose}\n  kerntape {line}\n"));
    format!("Examples:{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subcommand_has_examples_and_they_parse() {
        for subcommand in crate::command().get_subcommands().map(clap::Command::get_name) {
            assert!(of(subcommand).next().is_some(), "{subcommand}");
        }
        for (line, _) in EXAMPLES {
            let words = shlex::split(&format!("kerntape {line}")).unwrap();
            crate::command().try_get_matches_from(words).unwrap_or_else(|e| panic!("{line}: {e}"));
        }
    }
}
