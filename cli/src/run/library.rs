//! Where the agent's library is. Whoever can write that file can run code in the job.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use agent::injection::LIBRARY_NAME;
use anyhow::{Result, bail, ensure};
use rustix::fs::{Mode, StatVfsMountFlags};

/// See build.rs.
const EMBEDDED: Option<&[u8]> = cfg_select! {
    embeds_agent => Some(include_bytes!(concat!(env!("OUT_DIR"), "/libkerntape.so"))),
    _ => None,
};

pub fn path() -> Result<PathBuf> {
    let Some(bytes) = EMBEDDED else { return beside(&env::current_exe()?) };
    // The home folder comes first, as other nodes are likely to share it.
    let cache = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let scratch = [env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    unpack(bytes, cache.into_iter().chain(scratch))
}

/// The file is trusted as far as the command is.
fn beside(command: &Path) -> Result<PathBuf> {
    let library = command.with_file_name(LIBRARY_NAME);
    let Ok(file) = library.symlink_metadata() else {
        bail!(
            "{} is missing. Keep it beside the command, or build the command with \
             KERNTAPE_BUILD_AGENT=embed",
            library.display()
        );
    };
    let own = command.metadata()?;
    let more_writers = library.metadata()?.mode() & !own.mode() & 0o022;
    ensure!(
        file.uid() == own.uid() && more_writers == 0,
        "{} could have been changed by others than the command could. Give it the command's owner \
         and permissions",
        library.display()
    );
    Ok(library)
}

fn unpack(bytes: &[u8], places: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf> {
    let mut failures = Vec::new();
    for place in places {
        match private_folder(&place).and_then(|folder| Ok(copy_in(&folder, bytes)?)) {
            Ok(library) => return Ok(library),
            Err(error) => failures.push(format!("{}: {error}", place.display())),
        }
    }
    bail!(
        "there is nowhere to unpack the agent ({}). Name a folder of your own in XDG_CACHE_HOME",
        failures.join("; ")
    )
}

fn private_folder(place: &Path) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let check_way_to = |path: &Path| {
        for folder in path.ancestors() {
            let Ok(found) = folder.metadata() else { continue };
            let is_open = found.mode() & 0o022 != 0 && found.mode() & Mode::SVTX.bits() == 0;
            let is_foreign = ![0, user].contains(&found.uid());
            ensure!(!is_open && !is_foreign, "others can write to {}", folder.display());
        }
        Ok(())
    };
    let name = format!("kerntape-agent-{user}");
    // Once before, to leave nothing in another user's home, and once with all links followed.
    check_way_to(place)?;
    DirBuilder::new().recursive(true).mode(0o700).create(place.join(&name))?;
    let folder = place.canonicalize()?.join(name);
    check_way_to(&folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(
        found.uid() == user && found.mode() & 0o077 == 0,
        "{} is not private",
        folder.display()
    );
    let mount = rustix::fs::statvfs(&folder)?.f_flag;
    ensure!(!mount.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(folder)
}

/// A link, named after the build, leads to a copy with a name that others cannot guess. So they
/// cannot plant a file at that path on another node, which the job's variables may reach.
///
/// Of many that start at once, the first to make the link wins. No lock is needed, and no file that
/// a job has loaded is ever replaced.
fn copy_in(folder: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let link = folder.join(format!("{}-{}", env!("CARGO_PKG_VERSION"), bytes.len()));
    let intact = || {
        let library = link.join(LIBRARY_NAME).canonicalize().ok()?;
        (fs::read(&library).ok()? == bytes).then_some(library)
    };
    if let Some(library) = intact() {
        return Ok(library);
    }
    let copy = tempfile::Builder::new().prefix("copy-").rand_bytes(16).tempdir_in(folder)?;
    fs::write(copy.path().join(LIBRARY_NAME), bytes)?;
    let name = copy.path().file_name().unwrap_or_default();
    match symlink(name, &link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if let Some(library) = intact() {
                return Ok(library);
            }
            // The copy there is damaged or another build's, or a cleaner of old files has taken it.
            let replacement = copy.path().with_extension("link");
            symlink(name, &replacement).and_then(|()| fs::rename(replacement, &link))?;
        }
        made => made?,
    }
    Ok(copy.keep().join(LIBRARY_NAME))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn private() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        set_mode(folder.path(), 0o700);
        folder
    }

    #[test]
    fn many_that_start_at_once_get_one_whole_copy() {
        let (place, bytes) = (private(), vec![7; 1 << 20]);
        let start = std::sync::Barrier::new(64);
        let one = || {
            start.wait();
            unpack(&bytes, [place.path().join("cache")]).unwrap()
        };
        let paths: std::collections::BTreeSet<_> = std::thread::scope(|scope| {
            [(); 64].map(|()| scope.spawn(one)).map(|thread| thread.join().unwrap()).into()
        });
        let [library] = Vec::from_iter(paths).try_into().unwrap();
        assert_eq!(fs::read(&library).unwrap(), bytes);
        assert_eq!(fs::read_dir(library.ancestors().nth(2).unwrap()).unwrap().count(), 2);
    }

    #[test]
    fn a_copy_that_was_changed_or_removed_is_made_again() {
        let place = private();
        let again = || unpack(b"agent", [place.path().to_owned()]).unwrap();
        fs::write(again(), "other").unwrap();
        assert_eq!(fs::read(again()).unwrap(), b"agent");
        fs::remove_dir_all(again().parent().unwrap()).unwrap();
        assert_eq!(fs::read(again()).unwrap(), b"agent");
        assert_eq!(again(), again());
    }

    #[test]
    fn places_that_others_can_write_or_that_cannot_be_written_are_passed_over() {
        let root = private();
        let name = format!("kerntape-agent-{}", rustix::process::geteuid().as_raw());
        let [open, behind_link, planted, linked, file, sticky] =
            ["open", "behind", "planted", "linked", "file", "sticky"]
                .map(|it| root.path().join(it));
        for folder in [&open.join("inner"), &planted.join(&name), &linked, &sticky] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).unwrap();
        }
        set_mode(&open, 0o775);
        symlink(open.join("inner"), &behind_link).unwrap();
        set_mode(&planted.join(&name), 0o755);
        symlink(root.path(), linked.join(&name)).unwrap();
        fs::write(&file, "").unwrap();
        set_mode(&sticky, 0o1777);

        let unsafe_places = [open.join("cache"), behind_link, planted, linked, file];
        let refusal = unpack(b"agent", unsafe_places.clone()).unwrap_err().to_string();
        assert!(refusal.contains("others can write") && refusal.contains("XDG_CACHE_HOME"));
        assert!(!open.join("cache").exists());
        let library = unpack(b"agent", unsafe_places.into_iter().chain([sticky.clone()])).unwrap();
        assert!(library.starts_with(sticky.canonicalize().unwrap()));
    }

    #[test]
    fn a_library_beside_the_command_may_have_no_more_writers_than_it() {
        let folder = private();
        let [command, library] = ["kerntape", LIBRARY_NAME].map(|name| folder.path().join(name));
        fs::write(&command, "").unwrap();
        set_mode(&command, 0o755);
        assert!(beside(&command).unwrap_err().to_string().contains("is missing"));
        fs::write(&library, "").unwrap();
        set_mode(&library, 0o644);
        assert_eq!(beside(&command).unwrap(), library);
        set_mode(&library, 0o664);
        assert!(beside(&command).unwrap_err().to_string().contains("could have been changed"));
    }
}
