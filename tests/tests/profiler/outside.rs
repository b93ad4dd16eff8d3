//! The crate as a stranger gets it.

use std::fs;
use std::path::Path;
use std::process::Command;

use kerntape_tests::Job;
use xtask::paths;

fn output(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("WORKSPACE", paths::workspace());
    let output = command.env("CARGO_TARGET_DIR", paths::target().join("outside")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_example_runs() {
    let job = Job::program("spans", "").without("LD_PRELOAD").without("KERNTAPE_OUTPUT");
    assert_eq!(job.succeed().stdout.matches("  forward: ").count(), 3);
}

#[test]
#[ignore = "full: downloads and builds the crate's dependencies afresh"]
fn a_new_crate_depends_on_it_by_git_url_and_profiles_a_cudarc_loop() {
    let root = tempfile::tempdir().unwrap();
    let manifest = format!(
        r#"[package]
        name = "stranger"
        edition = "2024"
        [dependencies]
        kerntape = {{ git = "file://{}/repository", features = ["cudarc"] }}
        cudarc = {{ version = "0.19", default-features = false, features = ["std", "driver", "nvrtc", "dynamic-loading", "cuda-12080"] }}"#,
        root.path().display()
    );
    output(
        root.path(),
        r#"mkdir -p repository stranger/src; cp "$WORKSPACE/examples/spans.rs" stranger/src/main.rs
        tar -C "$WORKSPACE" --exclude=./target --exclude=./.git -c . | tar -C repository -x
        cd repository; git init -q; git add .; git -c user.name=test -c user.email= commit -qm test"#,
    );
    let project = root.path().join("stranger");
    fs::write(project.join("Cargo.toml"), manifest).unwrap();

    let tree = output(&project, "cargo build --quiet; cargo tree --quiet --prefix none");
    assert!(tree.contains("kerntape-trace-model"));
    for unwanted in
        ["kerntape-cli", "kerntape-inspect", "clap", "jiter", "rayon", "bindgen", "tracing"]
    {
        assert!(!tree.contains(unwanted), "{unwanted} is pulled in");
    }
    let program = paths::target().join("outside/debug/stranger");
    let outcome = Job::new(program).without("LD_PRELOAD").without("KERNTAPE_OUTPUT").succeed();
    assert_eq!(outcome.stdout.matches("(kernels: 3)").count(), 3, "{}", outcome.stdout);
}
