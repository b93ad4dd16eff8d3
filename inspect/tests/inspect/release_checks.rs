//! The guided fuzzing of `fuzz/`. Each run goes on from what earlier ones left in `fuzz/corpus`.

use std::process::Command;
use std::{env, fs};

use xtask::{paths, process};

const CARGO_FUZZ: &str = "0.13.2";

fn cargo_fuzz() -> Command {
    let folder = paths::cache().unwrap().join(format!("cargo-fuzz-{CARGO_FUZZ}"));
    let root = paths::fill_once(folder, |staging| {
        let install = ["install", "--locked", "--debug", "cargo-fuzz", "--version", CARGO_FUZZ];
        process::run(process::cargo().args(install).arg("--root").arg(staging))
    });
    let mut command = Command::new(root.unwrap().join("bin/cargo-fuzz"));
    command.current_dir(paths::workspace());
    command
}

#[test]
#[ignore = "release: takes minutes"]
fn fuzzing_finds_no_fault_in_a_reader() {
    let seconds = env::var("KERNTAPE_FUZZ_SECONDS").unwrap_or("180".into());
    let corpus = paths::workspace().join("fuzz/corpus/trace");
    fs::create_dir_all(&corpus).unwrap();
    for (name, seed) in [
        ("kineto", crate::quirks::KINETO.into()),
        ("plain", crate::quirks::PLAIN.into()),
        ("xprof", crate::xprof::JSON.into()),
        ("paddle", crate::paddle::JSON.into()),
        ("gzipped", crate::common::gzip(crate::quirks::PLAIN.as_bytes())),
        ("dump", crate::paddle::dump()),
        ("nsys", crate::nsys::export()),
    ] {
        fs::write(corpus.join(name), seed).unwrap();
    }
    for target in ["trace", "damaged_tape", "forged_tape"] {
        let mut fuzz = cargo_fuzz();
        // A sanitizer would need a nightly compiler.
        fuzz.args(["run", "--sanitizer=none", "--codegen-units=16", target, "--"]);
        fuzz.args(["-rss_limit_mb=1024", "-timeout=60", "-verbosity=0", "-print_final_stats=1"]);
        process::run(fuzz.arg(format!("-max_total_time={seconds}"))).unwrap();
    }
}
