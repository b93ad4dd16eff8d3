//! Builds the agent for a command that is being installed, as cargo installs no libraries.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const MODE: &str = "KERNTAPE_BUILD_AGENT";
const LIBRARY: &str = "libkerntape.so";

fn main() {
    println!("cargo::rerun-if-env-changed={MODE}");
    println!("cargo::rustc-check-cfg=cfg(embeds_agent)");
    match env::var(MODE).as_deref().unwrap_or("embed") {
        "no" => {}
        // The wheel takes it from OUT_DIR.
        "file" => build_agent(),
        "embed" => {
            build_agent();
            println!("cargo::rustc-cfg=embeds_agent");
        }
        other => println!("cargo::error={MODE} is {other:?}, and not embed, file or no"),
    }
}

fn build_agent() {
    for source in ["agent", "cupti-sys", "trace-model", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let [cargo, out, target, profile] =
        ["CARGO", "OUT_DIR", "TARGET", "PROFILE"].map(|name| env::var_os(name).expect(name));
    // The cargo that runs this holds the lock on its own folders.
    let folder = PathBuf::from(&out).join("target");
    let status = Command::new(cargo)
        .args(["build", "--package=kerntape-preload", "--target"])
        .arg(&target)
        .args((profile == "release").then_some("--release"))
        .envs([("CARGO_TARGET_DIR", &folder), ("CARGO_BUILD_BUILD_DIR", &folder)])
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status();
    assert!(status.expect("cargo starts").success(), "the agent does not build");
    let built = folder.join(target).join(profile).join(LIBRARY);
    fs::copy(built, PathBuf::from(out).join(LIBRARY)).expect("the agent was built");
}
