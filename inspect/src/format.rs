//! Tells a file's format by its first bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use trace_model::tape;

use crate::Cause;

/// As far as a tape with a damaged start is searched.
pub(crate) const HEAD_BYTES: usize = 64 << 10;

pub(crate) const GZIP: &[u8] = b"\x1f\x8b";
const SQLITE: &[u8] = b"SQLite format 3\0";
const ARCHIVES: [(&[u8], &str); 5] = [
    (GZIP, "gzipped twice (unpack it once)"),
    (b"PK\x03\x04", "a zip archive (unpack it)"),
    (b"\x28\xb5\x2f\xfd", "a zstd archive (unpack it)"),
    (b"\xfd7zXZ\0", "an xz archive (unpack it)"),
    (b"BZh9", "a bzip2 archive (unpack it)"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Tape,
    Sqlite,
    PaddleDump,
    /// Or anything else, which parsing finds out.
    Json,
}

/// A format that only its own tool reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convertible {
    NsysReport,
    Xplane,
}

impl Format {
    pub fn of(start: &[u8]) -> Result<Format, Cause> {
        if let Some((_, name)) = ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Cause::Unsupported(name));
        }
        match start {
            [] => Err(Cause::Empty),
            // One of tapes would pass for a tape with a damaged start, and mix their events up.
            _ if is_tar(start) => Err(Cause::Unsupported("a tar archive (unpack it)")),
            _ if begins_our_database(start) => {
                Err(Cause::OtherContent("an export, which only `kerntape sql` reads, and alone"))
            }
            _ if start.starts_with(SQLITE) => Ok(Format::Sqlite),
            _ if start.starts_with(b"NVIDIA Tegra Profiler Report") => {
                Err(Cause::NeedsConversion(Convertible::NsysReport))
            }
            // Protobuf's field 1, a short string: the schema's version.
            [0x0a, 3..=8, b'0'..=b'9', b'.', b'0'..=b'9', ..] => Ok(Format::PaddleDump),
            [0x0a, plane @ ..] if is_xplane(plane) => {
                Err(Cause::NeedsConversion(Convertible::Xplane))
            }
            _ if tape::is_tape(start) => Ok(Format::Tape),
            _ => Ok(Format::Json),
        }
    }
}

/// Whether `export` wrote this database. A pipe is left unread.
pub(crate) fn is_our_database(path: &Path) -> bool {
    let mut start = [0; 72];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && begins_our_database(&start)
}

fn begins_our_database(start: &[u8]) -> bool {
    start.starts_with(SQLITE) && start.get(68..72) == Some(&crate::sql::APPLICATION_ID)
}

fn is_tar(start: &[u8]) -> bool {
    matches!(start.get(257..265), Some(b"ustar\x0000" | b"ustar  \0"))
}

/// A plane's name is its field 2, after no more than its length and its id.
fn is_xplane(plane: &[u8]) -> bool {
    let start = &plane[..plane.len().min(40)];
    ["/host:", "/device:", "Task Environment"].iter().any(|name| {
        memmem::find(start, name.as_bytes()).is_some_and(|at| at >= 2 && start[at - 2] == 0x12)
    })
}

impl Convertible {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Convertible::NsysReport => "a Nsight Systems report",
            Convertible::Xplane => "an xprof profile, from JAX or TensorFlow",
        }
    }

    /// A shell command that makes a file that we read, beside the one at `path`.
    pub(crate) fn command(self, path: &Path) -> String {
        // No name may pass for an option.
        let path = Path::new(".").join(path);
        let quoted = |path: &Path| {
            shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
        };
        match self {
            Convertible::NsysReport => {
                let output = quoted(&path.with_extension("sqlite"));
                format!("nsys export --type sqlite --output {output} {}", quoted(&path))
            }
            Convertible::Xplane => format!(
                "pip install xprof && python -c 'import sys; from xprof.convert import \
                 raw_to_tool_data as c; print(c.xspace_to_tool_data(sys.argv[1:], \
                 \"trace_viewer\", {{}})[0])' {} > {}",
                quoted(&path),
                quoted(&path.with_extension("json"))
            ),
        }
    }
}
