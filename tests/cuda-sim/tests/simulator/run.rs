//! The simulator's state lasts as long as its process, so each scenario gets a process: the test
//! program runs itself again, and skips to that scenario.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, thread};

use xtask::cuda::Release;

use crate::client::Client;

const SCENARIO: &str = "SIMULATOR_TEST_SCENARIO";
/// Not 0, with which a test program that ran nothing would exit.
const PASSED: i32 = 77;

pub struct Run {
    release: Release,
    variables: Vec<(String, String)>,
}

pub fn on(release: &str) -> Run {
    Run { release: release.parse().unwrap(), variables: Vec::new() }
}

/// The running scenario's own folder.
pub fn folder() -> PathBuf {
    env::current_dir().unwrap()
}

impl Run {
    /// Sets `CUDA_SIM_<name>`.
    pub fn with(mut self, name: &str, value: impl ToString) -> Run {
        self.variables.push((format!("CUDA_SIM_{name}"), value.to_string()));
        self
    }

    pub fn passes(self, scenario: impl FnOnce(&Client)) {
        self.ends(PASSED, "", scenario);
    }

    pub fn ends_as_forbidden(self, reason: &str, scenario: impl FnOnce(&Client)) {
        self.ends(cuda_sim::FORBIDDEN_STATUS, reason, scenario);
    }

    fn ends(self, status: i32, message: &str, scenario: impl FnOnce(&Client)) {
        thread_local! {
            static SCENARIOS: Cell<u32> = const { Cell::new(0) };
        }
        let number = SCENARIOS.replace(SCENARIOS.get() + 1).to_string();
        if let Ok(wanted) = env::var(SCENARIO) {
            if wanted == number {
                scenario(&Client::load(self.release));
                process::exit(PASSED);
            }
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let output = Command::new(env::current_exe().unwrap())
            .args([
                thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .current_dir(&folder)
            .env(SCENARIO, &number)
            .env("KERNTAPE_CACHE", xtask::paths::cache().unwrap())
            .env("LD_LIBRARY_PATH", xtask::sim::build(self.release).unwrap())
            .env("CUDA_SIM_LEDGER", "ledger")
            .env("CUDA_INJECTION64_PATH", folder.path().join("injection.so"))
            .envs(self.variables)
            .output()
            .unwrap();
        let (release, errors) = (self.release, String::from_utf8_lossy(&output.stderr));
        assert_eq!(output.status.code(), Some(status), "scenario {number} on {release}: {errors}");
        assert!(errors.contains(message), "{errors}");
    }
}
