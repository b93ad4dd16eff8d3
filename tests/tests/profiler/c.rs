//! C programs, built against `kerntape.h`.

use std::process::Command;

use kerntape_tests::trace::Trace;
use kerntape_tests::{Job, Outcome};
use xtask::cuda::Release;
use xtask::{paths, release, sim};

fn build_and_run(source: &str, language: &str) -> Outcome {
    let job = Job::new("./program").without("LD_PRELOAD").without("KERNTAPE_OUTPUT");
    let library = release::artifact("libkerntape.so").unwrap();
    let mut compile = Command::new("cc");
    compile
        .args(["-Wall", "-Wextra", "-Werror", "-pedantic", language, "-o"])
        .arg(job.root().join("program"));
    compile.arg("-I").arg(paths::workspace().join("agent/preload/include"));
    compile.arg(paths::workspace().join(source)).arg(library);
    assert!(
        compile
            .arg(sim::build(Release::DEFAULT).unwrap().join("libcuda.so.1"))
            .status()
            .unwrap()
            .success()
    );
    job.succeed()
}

#[test]
fn the_example_runs() {
    let outcome = build_and_run("examples/spans.c", "-std=c99");
    assert!(outcome.stdout.starts_with("ProfileStep#0: "), "{}", outcome.stdout);
    assert_eq!(Trace::read(&outcome.root().join("trace.json")).count("user_annotation"), 7);
}

#[test]
fn every_function_works_and_takes_misuse() {
    let outcome = build_and_run("tests/jobs/profile.c", "-std=gnu11");
    assert_eq!(outcome.stderr, "", "linking the library does not start the agent");
    assert_eq!(std::fs::read_dir(outcome.root()).unwrap().count(), 3);
    let trace = Trace::read(&outcome.root().join("trace.json"));
    let counts = ["cpu_instant_event", "op_supplement", "mark", "counter", "kernel"]
        .map(|category| trace.trace_events.iter().filter(|event| event.cat == category).count());
    assert_eq!(counts, [1, 1, 1, 1, 3]);
    assert!(trace.slices().any(|span| span.args["fields"] == "{not JSON"));
}
