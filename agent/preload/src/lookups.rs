//! Stands in front of `dlsym`, as Proton and XLA find CUPTI's functions by name, and as that is
//! how Python starts PyTorch.
//!
//! What `dlsym` finds depends on who called it, so every other lookup goes on by a jump, which
//! leaves no trace of this library.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use agent::injection::contain;

use crate::{handover, loader};

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

#[cfg(target_arch = "x86_64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";
#[cfg(target_arch = "aarch64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.17";

// SAFETY: both keep the arguments, the stack's alignment and the return address as they found them.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "endbr64", "mov rdx, [rsp]", "push rdi", "push rsi", "push rdx",
        "call {choose}",
        "pop rdx", "pop rsi", "pop rdi", "jmp rax",
        choose = sym choose,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "mov x2, x30", "stp x0, x1, [sp, -32]!", "str x30, [sp, 16]",
        "bl {choose}",
        "mov x16, x0", "ldr x30, [sp, 16]", "ldp x0, x1, [sp], 32", "br x16",
        choose = sym choose,
    );
}

/// Allocators and sanitizers look their functions up before they can serve a call, so for those this
/// allocates nothing and calls no string function.
unsafe extern "C" fn choose(
    handle: *mut c_void,
    name: *const c_char,
    caller: *const c_void,
) -> Lookup {
    // SAFETY: `name` is a C string, and the first difference comes at its end at the latest.
    let has = |(at, byte): (usize, &u8)| unsafe { name.cast::<u8>().add(at).read() } == *byte;
    let is_one_library = handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT;
    if is_one_library && b"cupti".iter().enumerate().all(has) && !loader::is_ours(caller) {
        return look_up_for_profiler;
    }
    if is_one_library && b"PyInit__C\0".iter().enumerate().all(has) {
        contain(agent::sources::torch::attach);
    }
    next()
}

unsafe extern "C" fn look_up_for_profiler(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments that the job meant for `dlsym`.
    let (found, name) = unsafe { (next()(handle, name), CStr::from_ptr(name)) };
    if found.is_null() { found } else { contain(|| handover::divert(name, found)).unwrap_or(found) }
}

/// The `dlsym` that the job would have had without us.
fn next() -> Lookup {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: every glibc has this version of the function, and whatever has its name has its type.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let own = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr());
            let own = mem::transmute::<*mut c_void, Lookup>(own);
            NEXT.store(own(libc::RTLD_NEXT, c"dlsym".as_ptr()), Relaxed);
        }
        mem::transmute::<*mut c_void, Lookup>(NEXT.load(Relaxed))
    }
}
