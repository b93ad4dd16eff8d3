//! Where `at::RecordFunction` keeps what has no exported getter. Its layout is private.

/// Offsets in bytes: the thread's number, the scope, the sequence number, and the forward thread.
pub type Offsets = [usize; 4];

/// By minor release of PyTorch 2, for libstdc++'s old and new strings.
/// `cargo xtask torch-layout 2.N` checks a release's headers, and prints its line.
pub const CHECKED: &[(u32, [Offsets; 2])] = &[
    (1, [[88, 96, 176, 224], [88, 96, 200, 248]]),
    (2, [[88, 96, 176, 224], [88, 96, 200, 248]]),
    (3, [[88, 96, 176, 224], [88, 96, 200, 248]]),
    (4, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (5, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (6, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (7, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (8, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (9, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (10, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (11, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (12, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (13, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (14, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (15, [[88, 96, 176, 280], [88, 96, 200, 304]]),
    (16, [[88, 96, 176, 280], [88, 96, 200, 304]]),
];

/// A build from between two releases, as in NVIDIA's containers, passes if both have one layout.
pub(super) fn layout(version: &str) -> Option<[Offsets; 2]> {
    let of =
        |minor: u32| CHECKED.iter().find(|release| release.0 == minor).map(|release| release.1);
    let public = version.split('+').next()?;
    let (minor, rest) = public.strip_prefix("2.")?.split_once('.')?;
    let minor = minor.parse().ok()?;
    let is_prerelease = rest.contains('a') || rest.contains("dev") || rest.contains("rc");
    of(minor).filter(|&layout| !is_prerelease || of(minor - 1) == Some(layout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checked_releases_and_builds_between_equal_ones_have_a_layout() {
        for known in ["2.1.0+cu121", "2.11.0", "2.8.0a0+5228986c39.nv25.06", "2.4.1.post300"] {
            assert!(layout(known).is_some(), "{known}");
        }
        for unknown in ["1.13.1", "2.0.1", "2.99.0", "3.1.0", "2.4.0a0+f70bd71", "2.1.0.dev1", "2"]
        {
            assert_eq!(layout(unknown), None, "{unknown}");
        }
    }
}
