//! Checks the simulator's records, and the agent's view of them, against the real things.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use cuda_sim::constants::*;
use cuda_sim::record::{Activity, Kernel, Name, Record};
use cuda_sim::replay::{Device, Replay};
use xtask::bindings::struct_fields;
use xtask::cuda::{RELEASES, Release};
use xtask::{downloads, paths, process};

use crate::client::KERNELS;
use crate::run::{folder, on};

fn cc(release: Release) -> Command {
    let mut cc = Command::new("cc");
    for folder in downloads::toolkit(release).unwrap().include_folders {
        cc.arg("-I").arg(folder);
    }
    cc
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn every_activity() -> [(u32, Activity); 8] {
    let kernel = Kernel {
        place: Default::default(),
        name: Name::new("kernel"),
        grid: [1; 3],
        block: [1; 3],
        registers: 16,
        static_shared: 0,
        dynamic_shared: 0,
    };
    [
        (KERNELS, Activity::Kernel(kernel)),
        (CUPTI_ACTIVITY_KIND_MEMCPY, Activity::Memcpy(Default::default())),
        (CUPTI_ACTIVITY_KIND_MEMCPY2, Activity::PeerCopy(Default::default())),
        (CUPTI_ACTIVITY_KIND_MEMSET, Activity::Memset(Default::default())),
        (CUPTI_ACTIVITY_KIND_GRAPH_TRACE, Activity::Graph(Default::default())),
        (CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, Activity::Sync(Default::default())),
        (CUPTI_ACTIVITY_KIND_RUNTIME, Activity::call("cudaLaunchKernel").unwrap()),
        (CUPTI_ACTIVITY_KIND_DRIVER, Activity::call("cuLaunchKernel").unwrap()),
    ]
}

#[test]
#[ignore = "full: needs NVIDIA's libcupti and libcuda"]
fn nvidias_cupti_walks_the_simulators_buffers() {
    for release in RELEASES {
        on(release.name).passes(|client| {
            let libcupti = downloads::toolkit(release).unwrap().libcupti;
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/simulator/walk.c");
            output(cc(release).arg(source).arg(&libcupti).args(["-ldl", "-o", "walk"]));
            let libraries = [libcupti.parent().unwrap(), &downloads::driver_folder().unwrap()];
            let libraries = env::join_paths(libraries).unwrap();
            let compare_walks = |bytes: &[u8]| {
                fs::write("buffer", bytes).unwrap();
                let mut walk = Command::new(folder().join("walk"));
                let real = output(walk.arg("buffer").env("LD_LIBRARY_PATH", &libraries));
                let (records, result) = client.walk(bytes);
                let offsets: String = records.iter().map(|at| format!("{} ", at.start)).collect();
                assert_eq!(format!("{offsets}{result}"), real);
            };

            let replay = Replay::start(&[Device::default()]).unwrap();
            let kinds = every_activity().map(|(kind, _)| kind);
            client.enable(&kinds);
            for (_, activity) in every_activity().repeat(2) {
                assert!(replay.emit(&Record {
                    start: 1,
                    end: 2,
                    correlation: 3,
                    thread: 4,
                    activity
                }));
            }
            let buffers = client.flush(0);
            let records = client.records(&buffers);
            assert_eq!(records.len(), 2 * kinds.len());
            assert_eq!(records.iter().map(|r| r.kind()).collect::<BTreeSet<_>>(), kinds.into());
            for buffer in buffers {
                compare_walks(buffer.bytes);
                compare_walks(&buffer.bytes[..buffer.bytes.len() - 8]);
                compare_walks(&[buffer.bytes, &[0; 256]].concat());
            }
        });
    }
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_c_compiler_agrees_with_the_simulators_layouts() {
    for release in RELEASES {
        let bindings = simulator_bindings(release);
        let pairs = record_structs(&bindings).into_iter().map(|name| (name, name));
        compare_layouts(release, &bindings, pairs, Fit::Exact);
    }
}

#[test]
#[ignore = "full: needs NVIDIA's headers"]
fn a_c_compiler_agrees_that_the_agents_structs_begin_each_releases_records() {
    let prefixes =
        fs::read_to_string(paths::workspace().join("cupti-sys/src/bindings.rs")).unwrap();
    let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    for release in RELEASES {
        let bindings = simulator_bindings(release);
        let written = record_structs(&bindings);
        let pairs = record_structs(&prefixes).into_iter().map(|prefix| {
            (prefix, *written.iter().find(|name| stem(name) == stem(prefix)).unwrap())
        });
        compare_layouts(release, &prefixes, pairs, Fit::Prefix);
    }
}

fn simulator_bindings(release: Release) -> String {
    let path = format!("src/bindings/v{}.rs", release.name.replace('.', "_"));
    fs::read_to_string(path).unwrap()
}

fn record_structs(bindings: &str) -> Vec<&str> {
    let names =
        bindings.lines().filter_map(|line| line.strip_prefix("pub struct ")?.strip_suffix(" {"));
    let records: Vec<&str> =
        names.filter(|name| struct_fields(bindings, name).contains(&"start")).collect();
    assert_eq!(records.len(), 7);
    records
}

#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Exact,
    /// The C struct may be longer, and have fields where this has padding.
    Prefix,
}

/// Has rustc turn each Rust struct's layout into assertions about a C struct, and compiles those.
fn compare_layouts<'a>(
    release: Release,
    bindings: &str,
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
    fit: Fit,
) {
    let mut prints = String::new();
    let mut claim = |c: String, rust: String| {
        writeln!(prints, r#"println!("_Static_assert({c} {{}}, \"{c}\");", {rust});"#).unwrap();
    };
    for (rust, c) in pairs {
        let relation = if fit == Fit::Exact { "==" } else { ">=" };
        claim(format!("sizeof({c}) {relation}"), format!("size_of::<{rust}>()"));
        for field in struct_fields(bindings, rust) {
            if fit == Fit::Prefix && (field.starts_with("pad") || field.starts_with("reserved")) {
                continue;
            }
            let c_field = field.trim_end_matches('_');
            claim(
                format!("offsetof({c}, {c_field}) =="),
                format!("std::mem::offset_of!({rust}, {field})"),
            );
            claim(
                format!("sizeof((({c} *)0)->{c_field}) =="),
                format!("width(|r: {rust}| r.{field})"),
            );
        }
    }
    let layouts = bindings.split("\nrecords! {").next().unwrap();
    let width = "fn width<R, F>(_: fn(R) -> F) -> usize { size_of::<F>() }";

    let folder = tempfile::tempdir().unwrap();
    let [source, program, claims] =
        ["layout.rs", "layout", "claims.c"].map(|n| folder.path().join(n));
    fs::write(&source, format!("{layouts}\n{width}\nfn main() {{\n{prints}}}")).unwrap();
    process::run(Command::new("rustc").arg("--edition=2024").arg(source).arg("-o").arg(&program))
        .unwrap();
    let assertions = output(&mut Command::new(program));
    fs::write(&claims, format!("#include <stddef.h>\n#include <cupti_activity.h>\n{assertions}"))
        .unwrap();
    process::run(cc(release).arg("-fsyntax-only").arg(claims)).unwrap();
}
