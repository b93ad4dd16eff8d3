//! Pointer arguments of the C entry points.
//!
//! Rust code cannot make these values. They only come from C callers, who promise a pointer that is
//! null or valid for the call, as the real libraries require.

use std::ffi::{CStr, c_char};

/// The error for a null argument: `CUDA_ERROR_INVALID_VALUE` and `CUPTI_ERROR_INVALID_PARAMETER`.
const INVALID: u32 = 1;

/// Where a call puts a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    #[inline]
    pub fn set(self, value: T) -> Result<(), u32> {
        if self.0.is_null() {
            return Err(INVALID);
        }
        // SAFETY: not null, so valid by the caller's promise.
        unsafe { self.0.write(value) };
        Ok(())
    }
}

/// A C string argument.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&CStr, u32> {
        if self.0.is_null() {
            return Err(INVALID);
        }
        // SAFETY: not null, so a C string by the caller's promise.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

/// The name of `$code`, as a pointer to a C string, if it is one of the constants listed.
macro_rules! constant_name {
    ($code:expr, [$($name:ident),* $(,)?]) => {
        match $code {
            $($name => Some(concat!(stringify!($name), "\0").as_ptr().cast::<std::ffi::c_char>()),)*
            _ => None,
        }
    };
}
pub(crate) use constant_name;
