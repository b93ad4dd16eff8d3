//! A setting of glibc's allocator, for the commands that read traces.

/// Each window of a tape frees megabytes that the next one needs again. Given back to the system,
/// they would all be faulted in anew.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_TRIM_THRESHOLD, 64 << 20), (libc::M_MMAP_THRESHOLD, 8 << 20)]
    {
        // SAFETY: it takes no pointer, and no other thread is running yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
