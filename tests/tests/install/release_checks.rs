//! The wheel and `cargo install`, each used outside the checkout.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;
use std::process::Command;

use kerntape_tests::Job;
use xtask::{dist, downloads, gpu_bundle, paths, process, release};

/// Runs `script` with only the installed command on PATH, and returns what it prints.
fn as_a_user(root: &Path, script: &str) -> String {
    let mut job = (Job::new("/bin/bash").args(["-eu", "-o", "pipefail", "-c", script]))
        .without("LD_PRELOAD")
        .without("KERNTAPE_OUTPUT")
        .env("PATH", format!("{}/bin:/usr/bin:/bin", root.display()))
        .env("HOME", root.join("home"))
        .env("TMPDIR", root.join("tmp"))
        .env("JOB", release::artifact("train").unwrap())
        .env("WORKSPACE", paths::workspace());
    for folder in ["home", "tmp"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    job.command.current_dir(root);
    job.succeed().stdout
}

fn records_and_reports(root: &Path) {
    let printed = as_a_user(
        root,
        r#"kerntape doctor; kerntape run -o run -- "$JOB"; kerntape summary run
           kerntape report -o report.html run"#,
    );
    assert!(printed.contains("recorded a kernel") && printed.contains("busy"), "{printed}");
    assert!(fs::read_to_string(root.join("report.html")).unwrap().contains("Simulated GPU"));
}

#[test]
#[ignore = "release: builds everything afresh"]
fn the_wheel_from_the_sdist_works_with_the_oldest_python_and_glibc() {
    let files = dist::build(&[ARCH.to_owned()]).unwrap();
    let tags = format!("py3-none-manylinux2014_{ARCH}.manylinux_2_17_{ARCH}");
    let wheel = files.join(format!("kerntape-{}-{tags}.whl", env!("CARGO_PKG_VERSION")));
    let root = tempfile::tempdir().unwrap();
    let (root, python) = (root.path(), downloads::python_folder(9).unwrap().join("bin/python"));
    process::run(Command::new(python).args(["-m", "venv"]).arg(root)).unwrap();
    as_a_user(root, &format!("pip install --no-index --no-cache-dir '{}'", wheel.display()));
    records_and_reports(root);
    as_a_user(
        root,
        r#"PATH=/nowhere PYTHONPATH="$WORKSPACE/tests/jobs" \
           bin/python -B -m unittest discover -s "$WORKSPACE/python/tests""#,
    );
    assert_eq!(as_a_user(root, "find home tmp -mindepth 1"), "");

    assert!(
        gpu_bundle::glibc_minor(&root.join("bin"), &["kerntape", "libkerntape.so"]).unwrap() <= 17
    );
    let old = downloads::oldest_glibc().unwrap();
    let on_old = format!("'{0}/ld-2.17.so' --library-path '{0}' bin/kerntape", old.display());
    let script =
        format!("env LD_BIND_NOW=1 LD_PRELOAD=$PWD/bin/libkerntape.so {on_old} summary run 2>&1");
    assert_eq!(as_a_user(root, &script), as_a_user(root, "kerntape summary run 2>&1"));
}

#[test]
#[ignore = "release: builds everything afresh"]
fn cargo_installs_from_git_a_command_that_unpacks_its_agent_anywhere() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let mut install = process::cargo();
    install.args(["install", "--git", &format!("file://{}", paths::workspace().display())]);
    install.args(["kerntape-cli", "--root"]).arg(root).current_dir(root);
    install
        .env_remove("KERNTAPE_BUILD_AGENT")
        .env("CARGO_TARGET_DIR", paths::target().join("installed"));
    process::run(&mut install).unwrap();

    let at_once = "for _ in {1..1000}; do kerntape run --print-lib & done | uniq -c";
    let printed = as_a_user(root, at_once);
    let library = as_a_user(root, r#"find "$HOME/.cache" -type f"#);
    assert_eq!(printed.trim_start(), format!("1000 {library}"));
    records_and_reports(root);

    for option in ["ro", "noexec"] {
        let script = format!(
            r#"unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o {option},mode=700 home home
               kerntape run -o {option} -- "$JOB" >&2; kerntape run --print-lib'
               kerntape summary {option} >&2"#
        );
        let library = as_a_user(root, &script);
        assert!(Path::new(&library).starts_with(root.join("tmp")), "{option}: {library}");
    }
}
