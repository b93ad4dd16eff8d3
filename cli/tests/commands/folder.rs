//! A place to run the command in.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A working directory with the traces of ranks 0 to 2 in `run`.
pub struct Folder(pub TempDir);

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn kernel(name: &str, stream: u32, start_ms: u64, length_ms: u64) -> Value {
    json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": stream,
           "ts": 5_000_000 + 1000 * start_ms, "dur": 1000 * length_ms,
           "args": {"device": 0, "stream": stream}})
}

impl Folder {
    /// Each rank begins 10 ms after the one before.
    pub fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::create_dir(folder.0.path().join("run")).unwrap();
        for rank in 0..3 {
            let events = [
                kernel("gemm", 7, 10 * rank, 4),
                kernel("ncclDevKernel_AllReduce", 9, 10 * rank + 3, 3),
                kernel("gather", 7, 10 * rank + 8, 1),
            ];
            let trace = json!({"distributedInfo": {"rank": rank}, "traceEvents": events});
            folder.write(&format!("run/{rank}.json"), &trace.to_string());
        }
        folder
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kerntape"));
        command.current_dir(&self.0).args(arguments.split(' '));
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        Output { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> Output {
        let output = self.run(arguments);
        assert_eq!(output.status, 0, "{}", output.stderr);
        output
    }

    #[track_caller]
    pub fn summary(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("summary --json {arguments}")).stdout).unwrap()
    }

    pub fn kernel_names(&self, trace: &str) -> Vec<String> {
        let trace: Value = serde_json::from_slice(&self.read(trace)).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let kernels = events.filter(|event| event["cat"] == "kernel");
        kernels.map(|event| event["name"].as_str().unwrap().to_owned()).collect()
    }
}
