//! The CUDA releases that the simulator plays and the tests check against.

use std::fmt;
use std::str::FromStr;

/// One CUDA release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    /// Such as "12.4".
    pub name: &'static str,
    /// The file name that its libcupti is loaded by.
    pub cupti_soname: &'static str,
    /// The versions of its wheels for CUPTI, for `cuda.h` and for the `crt/` headers.
    pub(crate) wheels: [&'static str; 3],
}

/// Oldest first.
pub const RELEASES: [Release; 6] = [
    release("11.8", "libcupti.so.11.8", ["11.8.87", "11.8.89", "11.8.89"]),
    release("12.1", "libcupti.so.12", ["12.1.105", "12.1.105", "12.1.105"]),
    release("12.4", "libcupti.so.12", ["12.4.127", "12.4.127", "12.4.131"]),
    release("12.8", "libcupti.so.12", ["12.8.90", "12.8.90", "12.8.93"]),
    release("13.0", "libcupti.so.13", ["13.0.85", "13.0.96", "13.0.88"]),
    release("13.5", "libcupti.so.13", ["13.5.76", "13.5.76", "13.5.79"]),
];

const fn release(
    name: &'static str,
    cupti_soname: &'static str,
    wheels: [&'static str; 3],
) -> Release {
    Release { name, cupti_soname, wheels }
}

impl Release {
    pub const OLDEST: Self = RELEASES[0];
    pub const DEFAULT: Self = RELEASES[4];
    pub const NEWEST: Self = RELEASES[RELEASES.len() - 1];

    /// As in `CUDA_VERSION`: 12040 for 12.4.
    pub fn number(self) -> u32 {
        let (major, minor) = self.name.split_once('.').expect("names are MAJOR.MINOR");
        let parse = |part: &str| part.parse::<u32>().expect("names are MAJOR.MINOR");
        parse(major) * 1000 + parse(minor) * 10
    }

    pub(crate) fn major(self) -> u32 {
        self.number() / 1000
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        RELEASES
            .into_iter()
            .find(|release| release.name == name)
            .ok_or_else(|| format!("choose from {}", RELEASES.map(|r| r.name).join(", ")))
    }
}
