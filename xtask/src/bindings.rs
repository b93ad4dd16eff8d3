//! `cargo xtask bindings`. The generator is a binary of its own, as only it needs libclang.

use anyhow::Result;

use crate::process;

pub fn run() -> Result<()> {
    process::run(process::cargo().args([
        "run",
        "--quiet",
        "--package=xtask",
        "--features=bindgen",
        "--bin=generate-bindings",
    ]))
}

/// The names of the fields of `name`, a struct in bindgen's formatted output.
pub fn struct_fields<'a>(bindings: &'a str, name: &str) -> Vec<&'a str> {
    let opening = format!("pub struct {name} {{");
    bindings
        .lines()
        .skip_while(|line| *line != opening)
        .take_while(|line| *line != "}")
        .filter_map(|line| Some(line.strip_prefix("    pub ")?.split_once(':')?.0))
        .collect()
}
