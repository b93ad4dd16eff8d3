//! The agent's few lines to the user.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use super::Worker;

const PATIENCE: Duration = Duration::from_secs(1);

/// Notes which file stderr is, so that nothing is written once the job has put another in its place.
pub fn remember_stderr() {
    is_original();
}

/// Writes one line, from a thread of its own, as a pipe can block or raise SIGPIPE.
pub fn say(message: &str) {
    if !is_original() {
        return;
    }
    let mut line = String::from("kerntape: ");
    for character in message.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    let write = move |_: &_| rustix::io::write(io::stderr(), line.as_bytes());
    if let Ok(writer) = Worker::spawn("kerntape-say", write) {
        writer.finish(PATIENCE);
    }
}

fn is_original() -> bool {
    static ORIGINAL: OnceLock<Option<(u64, u64)>> = OnceLock::new();
    let current = rustix::fs::fstat(io::stderr()).ok().map(|file| (file.st_dev, file.st_ino));
    *ORIGINAL.get_or_init(|| current) == current && current.is_some()
}
