//! Runs the `sh` and `python` blocks of the README and of docs/, on the simulator.

use std::fs;
use std::path::Path;

use kerntape_tests::Job;
use xtask::{paths, python, release};

/// What pages take for granted. Commands that wait for a person or a live job are only parsed.
const BEFORE_A_PAGE: &str = r#"
    cp -r "$WORKSPACE/tests/jobs/manual/train.py" "$WORKSPACE/examples" "$RECORDED"/* .
    for name in BEFORE AFTER before after; do ln -s RUN $name; done
    kerntape() { case $1 in top|ctl|view) set -- "$@" --help; esac; command kerntape "$@"; }
    set -x"#;

fn shell(script: &str) -> Job {
    let (workspace, python) = (paths::workspace(), python::FRAMES.python().unwrap());
    let programs = [
        release::artifact("").unwrap(),
        workspace.join("tests/jobs/manual"),
        python.parent().unwrap().into(),
        "/usr/bin".into(),
        "/bin".into(),
    ];
    let modules = ["python", "tests/jobs"].map(|folder| workspace.join(folder));
    (Job::new("bash").args(["-e", "-o", "pipefail", "-c", script]))
        .without("LD_PRELOAD")
        .without("KERNTAPE_OUTPUT")
        .env("PATH", std::env::join_paths(programs).unwrap())
        .env("PYTHONPATH", std::env::join_paths(modules).unwrap())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("SLURM_JOB_ID", "7")
        .env("WORKSPACE", workspace)
}

/// A page's blocks as one script. Building and installing are left to the release checks.
fn script(page: &Path) -> Vec<String> {
    let library = release::artifact("libkerntape.so").unwrap();
    let text = fs::read_to_string(page).unwrap();
    let text = text.replace("/path/to/libkerntape.so", library.to_str().unwrap());
    let text = text.replace("[-o DIR] [options] ", "");
    let mut commands = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", lines) => commands.extend(
                (lines.lines().filter(|it| !it.contains("cargo ") && !it.starts_with("pip ")))
                    .map(str::to_owned),
            ),
            ("python", code) if code.starts_with("import kerntape") => {
                commands.push(format!("python - <<'END'\n{code}END"));
            }
            _ => {}
        }
    }
    commands
}

#[test]
#[ignore = "full: needs pandas and DuckDB"]
fn the_commands_of_every_page_succeed() {
    let recorded = shell(
        r#"kerntape run -o RUN -- torchrun --nproc-per-node 8 "$WORKSPACE/tests/jobs/manual/train.py"
           gzip -c RUN/rank0-*.json > trace.json.gz; rm RUN/*.json"#,
    );
    let recorded = recorded.succeed();
    let docs = fs::read_dir(paths::workspace().join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let (mut count, mut failures) = (0, String::new());
    for page in pages.chain([paths::workspace().join("README.md")]) {
        let commands = script(&page);
        count += commands.len();
        let job = shell(&format!("{BEFORE_A_PAGE}\n{}", commands.join("\n")));
        let outcome = job.env("RECORDED", recorded.root()).run();
        if !outcome.status.success() || outcome.stderr.contains("kerntape: not recording") {
            failures += &format!("{}:\n{}\n", page.display(), outcome.stderr);
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(count > 40, "only {count} commands were found");
}
