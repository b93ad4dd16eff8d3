fn main() {
    // The agent's threads and CUPTI's callbacks must not outlive its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
