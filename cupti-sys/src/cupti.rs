//! The calls that set up and drive activity recording.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::ptr;

use crate::bindings::*;
use crate::{Error, Records, function_table};

const OLDEST_API_VERSION: u32 = 18;

/// For an API call, the last argument begins with a u32: 0 before the call, and 1 after it.
pub type Callback =
    unsafe extern "C" fn(*mut c_void, CUpti_CallbackDomain, CUpti_CallbackId, *const c_void);

function_table! {
    fn cuptiGetVersion(&mut u32);
    fn cuptiGetResultString(CUptiResult, &mut *const c_char);
    fn cuptiGetCallbackName(CUpti_CallbackDomain, CUpti_CallbackId, &mut *const c_char);
    fn cuptiSubscribe(&mut usize, Callback, *mut c_void);
    fn cuptiUnsubscribe(usize);
    fn cuptiEnableCallback(u32, usize, CUpti_CallbackDomain, CUpti_CallbackId);
    fn cuptiSetThreadIdType(CUpti_ActivityThreadIdType);
    fn cuptiActivityRegisterCallbacks(
        CUpti_BuffersCallbackRequestFunc,
        CUpti_BuffersCallbackCompleteFunc
    );
    fn cuptiActivityEnable(CUpti_ActivityKind);
    fn cuptiActivityDisable(CUpti_ActivityKind);
    fn cuptiActivityFlushAll(u32);
    fn cuptiActivityGetNextRecord(*const u8, usize, &mut *const CUpti_Activity);
    fn cuptiActivityGetNumDroppedRecords(CUcontext, u32, &mut usize);
    optional {
        fn cuptiGetStreamIdEx(CUcontext, *mut c_void, u8, &mut u32);
        fn cuptiActivityEnableDriverApi(CUpti_CallbackId, u8);
        fn cuptiActivityEnableRuntimeApi(CUpti_CallbackId, u8);
    }
}

/// A loaded libcupti.
#[derive(Clone, Copy)]
pub struct Cupti {
    functions: Functions,
    version: u32,
}

/// Equal if they are one copy of the library.
impl PartialEq for Cupti {
    fn eq(&self, other: &Cupti) -> bool {
        ptr::fn_addr_eq(self.functions.cuptiGetVersion, other.functions.cuptiGetVersion)
    }
}

/// The one subscription that a process can have. NVIDIA asks every client to take it, as a lock.
pub struct Subscriber(usize);

/// Calls a function whose arguments are numbers and references.
macro_rules! call {
    ($cupti:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the table has the function's true signature, and no argument can dangle.
        $cupti.check(stringify!($function), unsafe { ($cupti.functions.$function)($($argument),*) })
    };
}

impl Cupti {
    /// Load libcuda first: CUPTI 13.2 crashes here without it.
    pub fn load(path: &OsStr) -> Result<Cupti, Error> {
        let unversioned = Cupti { functions: Functions::load(path)?, version: 0 };
        let mut version = 0;
        call!(unversioned, cuptiGetVersion(&mut version))?;
        if version < OLDEST_API_VERSION {
            return Err(Error::TooOld(version));
        }
        Ok(Cupti { version, ..unversioned })
    }

    /// Its API version, such as 22 for 12.4 or 130001 for 13.0.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Such as `cudaLaunchKernel_v7000`.
    pub fn callback_name(&self, domain: CUpti_CallbackDomain, id: u32) -> Option<&'static str> {
        let mut name = ptr::null();
        call!(self, cuptiGetCallbackName(domain, id, &mut name)).ok()?;
        // SAFETY: CUPTI gave this string.
        unsafe { static_text(name) }
    }

    /// `callback` only runs for what [`Self::enable_callback`] has named.
    pub fn subscribe(&self, callback: Callback) -> Result<Subscriber, Error> {
        let mut handle = 0;
        call!(self, cuptiSubscribe(&mut handle, callback, ptr::null_mut()))?;
        Ok(Subscriber(handle))
    }

    pub fn enable_callback(
        &self,
        of: &Subscriber,
        domain: CUpti_CallbackDomain,
        id: u32,
    ) -> Result<(), Error> {
        call!(self, cuptiEnableCallback(1, of.0, domain, id))
    }

    pub fn unsubscribe(&self, subscriber: &Subscriber) -> Result<(), Error> {
        call!(self, cuptiUnsubscribe(subscriber.0))
    }

    pub fn set_thread_id_type(&self, id_type: CUpti_ActivityThreadIdType) -> Result<(), Error> {
        call!(self, cuptiSetThreadIdType(id_type))
    }

    /// # Safety
    /// `request` must lend 8-byte aligned buffers that stay valid until `complete` gets them back.
    pub unsafe fn register_callbacks(
        &self,
        request: CUpti_BuffersCallbackRequestFunc,
        complete: CUpti_BuffersCallbackCompleteFunc,
    ) -> Result<(), Error> {
        call!(self, cuptiActivityRegisterCallbacks(request, complete))
    }

    pub fn set_kind(&self, kind: CUpti_ActivityKind, on: bool) -> Result<(), Error> {
        if on {
            call!(self, cuptiActivityEnable(kind))
        } else {
            call!(self, cuptiActivityDisable(kind))
        }
    }

    /// Switches the records of one runtime or driver function. Before 12.5 this is not supported.
    pub fn set_call(&self, domain: CUpti_CallbackDomain, id: u32, on: bool) -> Result<(), Error> {
        let Functions { cuptiActivityEnableDriverApi, cuptiActivityEnableRuntimeApi, .. } =
            self.functions;
        let (name, function) = match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => {
                ("cuptiActivityEnableDriverApi", cuptiActivityEnableDriverApi)
            }
            _ => ("cuptiActivityEnableRuntimeApi", cuptiActivityEnableRuntimeApi),
        };
        // SAFETY: the table has the function's true signature.
        let code = function.map_or(CUPTI_ERROR_NOT_SUPPORTED, |set| unsafe { set(id, on.into()) });
        self.check(name, code)
    }

    /// Returns the buffers whose work has ended or, if `forced`, all. It can deadlock if CUPTI has
    /// never asked for a buffer.
    pub fn flush(&self, forced: bool) -> Result<(), Error> {
        call!(
            self,
            cuptiActivityFlushAll(if forced { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 })
        )
    }

    /// How many records CUPTI has dropped since this was last asked.
    pub fn take_dropped_records(&self) -> Result<u64, Error> {
        let mut count = 0;
        call!(self, cuptiActivityGetNumDroppedRecords(ptr::null_mut(), 0, &mut count))?;
        Ok(count as u64)
    }

    /// The id that the stream has in records.
    ///
    /// # Safety
    /// `stream` must be a live stream of the live `context`, or null for its default one.
    pub unsafe fn stream_id(&self, context: CUcontext, stream: *mut c_void) -> Result<u32, Error> {
        let (mut id, get) = (0, self.functions.cuptiGetStreamIdEx);
        // SAFETY: the table has the function's true signature, and the caller vouches for the handles.
        let code = get
            .map_or(CUPTI_ERROR_NOT_SUPPORTED, |get| unsafe { get(context, stream, 0, &mut id) });
        self.check("cuptiGetStreamIdEx", code).map(|()| id)
    }

    /// # Safety
    /// `filled` must be the valid part of a buffer that this CUPTI has completed.
    pub unsafe fn records<'a>(&self, filled: &'a [u8]) -> Records<'a> {
        Records::new(self.functions.cuptiActivityGetNextRecord, filled)
    }

    fn check(&self, function: &'static str, code: CUptiResult) -> Result<(), Error> {
        if code == CUPTI_SUCCESS {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: the table has the function's true signature, and CUPTI gives the string.
        let name = unsafe {
            (self.functions.cuptiGetResultString)(code, &mut name);
            static_text(name)
        };
        let name = name.map_or_else(|| format!("error {code}"), str::to_owned);
        Err(Error::Call { function, code, name })
    }
}

/// # Safety
/// `text` must be null, or a constant string of a library that stays loaded.
unsafe fn static_text(text: *const c_char) -> Option<&'static str> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_str().ok()
}
