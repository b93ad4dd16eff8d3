use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use kerntape_trace_model::demangle;

/// The symbol of `void device_kernel<Tile<Tile<…<int>…>>>(float*)`.
fn nested_templates(depth: usize) -> String {
    format!("_Z13device_kernelI{}i{}EvPf", "4TileI".repeat(depth), "E".repeat(depth))
}

#[test]
fn templates_forty_deep_are_spelled_out() {
    let name = demangle(&nested_templates(40)).replace("> ", ">");
    assert_eq!(
        name,
        format!("void device_kernel<{}int{}>(float*)", "Tile<".repeat(40), ">".repeat(40))
    );
}

#[test]
fn a_name_too_deep_for_the_stack_stays_mangled() {
    let name = nested_templates(100_000);
    assert!(demangle(&name) == name);
}

#[test]
#[ignore = "full: needs PyTorch"]
fn all_of_pytorchs_cutlass_kernels_are_spelled_out() {
    let find_torch = "import importlib.util as u; print(u.find_spec('torch').origin)";
    let python = xtask::python::TORCH.python().unwrap();
    let origin = Command::new(python).args(["-c", find_torch]).output().unwrap().stdout;
    let path = String::from_utf8(origin).unwrap().replace("__init__.py\n", "lib/libtorch_cuda.so");
    let library = fs::read(path).unwrap();

    let is_kernel = |name: &&str| {
        name.starts_with("_ZN7cutlass13device_kernelI")
            || name.contains("6KernelI")
            || name.contains("7Kernel2I")
    };
    let kernels: BTreeSet<&str> = memchr::memmem::find_iter(&library, b"\0_ZN7cutlass")
        .filter_map(|at| {
            std::ffi::CStr::from_bytes_until_nul(&library[at + 1..]).ok()?.to_str().ok()
        })
        .filter(is_kernel)
        .collect();
    assert!(kernels.len() > 100);
    let failed: Vec<_> =
        kernels.iter().filter(|name| !demangle(name).starts_with("void cutlass::")).collect();
    assert!(failed.is_empty(), "{} of {}, such as {}", failed.len(), kernels.len(), failed[0]);
}
