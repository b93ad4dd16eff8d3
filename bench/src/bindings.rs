//! One span from Python, beside Paddle's, and one from C.

use std::process::Command;

use anyhow::Result;
use xtask::{paths, process, python, release};

use crate::table::{in_turns, print_row, stdout_of};

fn figure(command: &mut Command) -> Result<f64> {
    Ok(stdout_of(command)?.lines().last().unwrap_or_default().parse()?)
}

pub fn run() -> Result<()> {
    let library = release::artifact("libkerntape.so")?;
    let programs = paths::workspace().join("bench/programs");
    for spans in [20_000, 200_000] {
        let time = |profiler: &str| {
            let mut command = Command::new(python::PADDLE.python()?);
            command.arg(programs.join("python_spans.py")).arg(profiler).arg(spans.to_string());
            command.env("PYTHONPATH", paths::workspace().join("python"));
            figure(command.env("KERNTAPE_LIBRARY", &library))
        };
        let [ours, paddle] = in_turns(|| Ok([time("kerntape")?, time("paddle")?]))?;
        let ratio = paddle.median() / ours.median();
        print_row(
            &format!("One span in Python: {}k", spans / 1000),
            &format!("{ours:.0} ns, {ratio:.1}x"),
            &format!("Paddle's RecordEvent: {paddle:.0} ns"),
            "10x",
            ratio >= 10.0,
        );
    }

    let folder = tempfile::tempdir()?;
    let program = folder.path().join("spans");
    let mut compile = Command::new("cc");
    compile.args(["-O2", "-I"]).arg(paths::workspace().join("agent/preload/include"));
    process::run(compile.arg(programs.join("spans.c")).arg(library).arg("-o").arg(&program))?;
    let [from_c] = in_turns(|| Ok([figure(&mut Command::new(&program))?]))?;
    println!("| One span in C: 1000k | {from_c:.0} ns | | | |");
    Ok(())
}
