//! How `kerntape ctl` reaches a process: by a file beside its tape, which only its owner can write.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

const MAX_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub order: Order,
    /// The tape gives this back once the order is carried out.
    pub id: u64,
    /// The process's, so that a request that was moved here from another does nothing.
    pub start_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Start,
    Stop,
    /// Bring the tape up to date, which the others do too.
    Flush,
}

impl Request {
    pub fn file_name(stem: &str) -> String {
        format!(".{stem}.request")
    }

    /// `None` unless the file is this user's alone. Others may be able to write to its folder.
    pub(crate) fn read(path: &Path) -> Option<Request> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        let facts = file.metadata().ok()?;
        let is_own =
            facts.uid() == rustix::process::geteuid().as_raw() && facts.mode() & 0o022 == 0;
        (is_own && facts.is_file()).then_some(())?;
        let mut text = String::new();
        file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn only_a_file_that_no_other_user_could_have_written_is_obeyed() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["request", "link"].map(|name| folder.path().join(name));
        let request = Request { order: Order::Stop, id: 1, start_ns: 2 };
        fs::write(&path, serde_json::to_vec(&request).unwrap()).unwrap();
        for (mode, expected) in [(0o620, None), (0o602, None), (0o600, Some(request))] {
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            assert_eq!(Request::read(&path), expected);
        }
        symlink(&path, &link).unwrap();
        assert_eq!(Request::read(&link), None);
        // Only root can give a file away.
        let is_given_away = chown(&path, Some(65534), None).is_ok();
        assert_eq!(Request::read(&path).is_none(), is_given_away);
    }
}
