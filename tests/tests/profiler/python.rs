//! The Python module. Its own tests are in python/tests.

use kerntape_tests::Job;
use kerntape_tests::trace::Trace;
use serde_json::json;
use xtask::{paths, python, release};

fn with_module(job: Job) -> Job {
    let folders = ["python", "tests/jobs"].map(|folder| paths::workspace().join(folder));
    let job = job.env("PYTHONPATH", std::env::join_paths(folders).unwrap());
    job.env("KERNTAPE_LIBRARY", release::artifact("libkerntape.so").unwrap())
}

fn without_agent(job: Job) -> Job {
    with_module(job).without("LD_PRELOAD").without("KERNTAPE_OUTPUT")
}

#[test]
fn its_own_tests_and_examples_pass() {
    let job = Job::new("python3").args(["-B", "-X", "dev", "-m", "unittest", "discover", "-s"]);
    let outcome = without_agent(job.args([paths::workspace().join("python/tests")])).succeed();
    assert!(
        outcome.stderr.ends_with("\nOK\n") && !outcome.stderr.contains("Ran 0"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn under_the_agent_spans_and_steps_go_to_its_trace_with_no_profile() {
    let code = "import kerntape; gpu.start()\n\
        for n in range(3):\n \
        with kerntape.span('forward', n=n): gpu.launch(2)\n \
        kerntape.step()\n\
        kerntape.mark('done')";
    let trace = with_module(Job::python(code)).succeed().trace();
    let spans = trace.slices().filter(|it| it.cat == "user_annotation" && it.name != "Python GC");
    let mut spans: Vec<_> =
        spans.map(|span| (span.ts, &*span.name, &span.args["fields"]["n"])).collect();
    spans.sort_by_key(|span| span.0);
    let spans: Vec<_> = spans.into_iter().map(|(_, name, n)| json!([name, n])).collect();
    let expected = json!([
        ["forward", 0],
        ["ProfileStep#1", null],
        ["forward", 1],
        ["ProfileStep#2", null],
        ["forward", 2],
        ["ProfileStep#3", null]
    ]);
    assert_eq!((json!(spans), trace.count("kernel")), (expected, 6));
}

#[test]
fn a_profile_joins_the_agent_which_goes_on_recording() {
    for before in ["gpu.launch(5)", "pass"] {
        let code = format!(
            "import kerntape; {before}\n\
             for count in 2, 3:\n \
             with kerntape.profile(schedule=kerntape.Schedule.steps(2, 3)) as profiler:\n  \
             for _ in range(4): gpu.launch(count); profiler.step()\n \
             assert profiler.trace.gpu.kernels == count, profiler.trace.gpu\n\
             gpu.launch(5)"
        );
        let outcome = with_module(Job::python(&code)).succeed();
        assert_eq!(outcome.trace().count("kernel"), if before == "pass" { 25 } else { 30 });
        assert_eq!(outcome.messages().len(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn a_profile_that_is_never_stopped_delivers_at_exit() {
    let code = "import kerntape\n\
        kerntape.profile(on_trace=lambda trace: print(trace.gpu.kernels)).start(); gpu.launch(4)";
    assert_eq!(without_agent(Job::python(code)).succeed().stdout, "4\n");
}

#[test]
fn a_missing_library_is_an_import_error_with_the_fix() {
    let job = without_agent(Job::python("import kerntape")).env("KERNTAPE_LIBRARY", "/nowhere.so");
    let stderr = job.run().stderr;
    assert!(
        stderr.contains("ImportError: cannot load") && stderr.contains("cargo build"),
        "{stderr}"
    );
}

#[test]
#[ignore = "full: needs pandas and Polars"]
fn a_run_is_loaded_as_data_frames() {
    let script = paths::workspace().join("python/tests/frames.py");
    let job = Job::new(python::FRAMES.python().unwrap()).args(["-B".as_ref(), script.as_os_str()]);
    let job = without_agent(job).env("PATH", paths::target().join("release"));
    let stderr = job.succeed().stderr;
    assert!(stderr.contains("Ran 4 tests") && stderr.ends_with("\nOK\n"), "{stderr}");
}

#[test]
#[ignore = "full: needs PyTorch"]
fn the_pytorch_example_runs() {
    let job = Job::new(python::TORCH.python().unwrap())
        .args([paths::workspace().join("examples/spans.py")]);
    let outcome = without_agent(job).without("LD_LIBRARY_PATH").succeed();
    let trace = Trace::read(&outcome.root().join("trace.json"));
    let names: Vec<_> =
        trace.slices().filter(|e| e.cat == "user_annotation").map(|e| &e.name).collect();
    let step = |name| [name, "Dataloader", "forward", "update"];
    assert_eq!(names, [step("ProfileStep#3"), step("ProfileStep#4")].concat());
}
