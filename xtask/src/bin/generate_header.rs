//! Writes `kerntape.h` from the C entry points of libkerntape.so or, given `--check`, compares it.

use std::fs;

use anyhow::{Result, ensure};
use cbindgen::{Builder, Config, DocumentationStyle, Language, RenameRule};
use xtask::paths;

const OPENING: &str = "\
/* kerntape's profiler, in libkerntape.so. `cargo xtask header` generates this file.
 *
 * A call that fails returns null, false or zeros, and kerntape_last_error() says why. Any pointer may
 * be null. Text that a call returns is valid until the same thread asks for more. */";

fn main() -> Result<()> {
    let mut config = Config {
        language: Language::C,
        header: Some(OPENING.into()),
        include_guard: Some("KERNTAPE_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(String::from).into(),
        cpp_compat: true,
        usize_is_size_t: true,
        documentation_style: DocumentationStyle::C99,
        ..Config::default()
    };
    config.export.prefix = Some("Kerntape".into());
    config.export.renaming_overrides_prefixing = true;
    config.export.include = ["SpanKind", "MemoryEventKind"].map(String::from).into();
    config.enumeration.rename_variants = RenameRule::QualifiedScreamingSnakeCase;
    for constant in ["NO_SPAN", "ALL_SPANS", "UNFINISHED"] {
        config.export.rename.insert(constant.into(), format!("KERNTAPE_{constant}"));
    }

    let api = paths::workspace().join("agent/preload/src/api/mod.rs");
    let kinds = paths::workspace().join("trace-model/src/kinds.rs");
    let mut header = Vec::new();
    Builder::new().with_config(config).with_src(api).with_src(kinds).generate()?.write(&mut header);

    let path = paths::workspace().join("agent/preload/include/kerntape.h");
    if std::env::args().any(|argument| argument == "--check") {
        ensure!(fs::read(&path)? == header, "kerntape.h is out of date: run `cargo xtask header`");
        return Ok(());
    }
    Ok(fs::write(path, header)?)
}
