//! CUPTI's functions. Each release's `libcupti.c` forwards to these, with its release first.

use std::ffi::c_char;
use std::sync::atomic::Ordering;

use super::buffer::{CompleteBuffer, RequestBuffer};
use super::{Callback, Client, Filter, filter};
use crate::bindings;
use crate::call_names::{self, Domain};
use crate::constants::*;
use crate::ffi::{Out, constant_name};
use crate::process::{self, Process, forbid};

type Outcome = Result<(), CUptiResult>;

const SUBSCRIBER: usize = 0x5ab5;

/// The release that was called, and the state behind it.
#[derive(Clone, Copy)]
struct Library {
    release: u32,
    process: &'static Process,
}

macro_rules! cupti_calls {
    ($(fn $name:ident($library:pat $(, $argument:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        #[allow(non_snake_case)]
        #[cfg_attr(feature = "exports", unsafe(export_name = concat!("sim_", stringify!($name))))]
        extern "C" fn $name(release: u32 $(, $argument: $type)*) -> CUptiResult {
            let process = process::get();
            let body = |$library: Library| -> Outcome { $body };
            let faults = process.config.inject_faults(stringify!($name));
            faults.and_then(|()| body(Library { release, process })).err().unwrap_or(CUPTI_SUCCESS)
        }
    )*};
}

cupti_calls! {
    fn cuptiGetVersion(library, version: Out<u32>) {
        version.set(match library.release {
            11080 | 12010 => 18,
            12040 => 22,
            12080 => 26,
            13000 => 130001,
            _ => 130501,
        })
    }

    fn cuptiGetResultString(_, result: CUptiResult, text: Out<*const c_char>) {
        let name = constant_name!(result, [
            CUPTI_SUCCESS,
            CUPTI_ERROR_INVALID_PARAMETER,
            CUPTI_ERROR_INVALID_OPERATION,
            CUPTI_ERROR_OUT_OF_MEMORY,
            CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT,
            CUPTI_ERROR_MAX_LIMIT_REACHED,
            CUPTI_ERROR_NOT_COMPATIBLE,
            CUPTI_ERROR_NOT_INITIALIZED,
            CUPTI_ERROR_INVALID_KIND,
            CUPTI_ERROR_NOT_SUPPORTED,
            CUPTI_ERROR_INSUFFICIENT_PRIVILEGES,
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
            CUPTI_ERROR_UNKNOWN,
        ]);
        text.set(name.unwrap_or(c"<unknown>".as_ptr()))?;
        name.map(drop).ok_or(CUPTI_ERROR_INVALID_PARAMETER)
    }

    fn cuptiGetCallbackName(library, domain: u32, cbid: u32, name: Out<*const c_char>) {
        let domain = match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => Domain::Driver,
            CUPTI_CB_DOMAIN_RUNTIME_API => Domain::Runtime,
            _ => return Err(CUPTI_ERROR_INVALID_PARAMETER),
        };
        let found = call_names::name(library.release, domain, cbid);
        name.set(found.ok_or(CUPTI_ERROR_INVALID_PARAMETER)?.as_ptr())
    }

    fn cuptiGetStreamIdEx(library, context: usize, stream: usize, _per_thread: u8, id: Out<u32>) {
        let found = library.process.driver.stream_id(context, stream);
        id.set(found.ok_or(CUPTI_ERROR_INVALID_STREAM)?)
    }

    fn cuptiGetTimestamp(_, time: Out<u64>) {
        time.set(process::now())
    }

    fn cuptiSubscribe(library, subscriber: Out<usize>, callback: Option<Callback>, data: usize) {
        library.attach()?;
        let mut session = library.process.cupti.session();
        if session.subscribed {
            return Err(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        }
        subscriber.set(SUBSCRIBER)?;
        (session.subscribed, session.callback) = (true, callback.map(|callback| (callback, data)));
        Ok(())
    }

    fn cuptiUnsubscribe(library, subscriber: usize) {
        let mut session = library.process.cupti.session();
        if subscriber != SUBSCRIBER || !session.subscribed {
            return Err(CUPTI_ERROR_INVALID_PARAMETER);
        }
        session.subscribed = false;
        session.called_back.clear();
        Ok(())
    }

    fn cuptiEnableCallback(library, on: u32, _subscriber: usize, domain: u32, cbid: u32) {
        let cupti = &library.process.cupti;
        cupti.has_callbacks.store(true, Ordering::Relaxed);
        filter::set(&mut cupti.session().called_back, (domain, cbid), on != 0);
        Ok(())
    }

    fn cuptiSetThreadIdType(library, id_type: CUpti_ActivityThreadIdType) {
        library.process.cupti.session().system_thread_ids = match id_type {
            CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT => false,
            CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM => true,
            _ => return Err(CUPTI_ERROR_NOT_SUPPORTED),
        };
        Ok(())
    }

    fn cuptiActivitySetAttribute(library, attribute: u32, size: Option<&usize>, value: Option<&u8>) {
        let (&size, &first_byte) = size.zip(value).ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
        if size == 0 {
            return Err(CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT);
        }
        let mut session = library.process.cupti.session();
        let on = first_byte != 0;
        match attribute {
            CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER => session.zeroed_buffers = on,
            CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER if library.release >= 12030 => {
                let changed = session.client.is_some_and(|client| client.per_thread_buffers != on);
                if changed && session.filter.wants_any() {
                    forbid("changing per-thread buffers while activity kinds are enabled");
                }
                session.per_thread_attribute = Some(on);
            }
            // These size device-side pools, which the simulator does not have.
            ..=CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED => {}
            _ => return Err(CUPTI_ERROR_INVALID_PARAMETER),
        }
        Ok(())
    }

    fn cuptiActivityRegisterCallbacks(
        library,
        request: Option<RequestBuffer>,
        complete: Option<CompleteBuffer>,
    ) {
        let (request, complete) = request.zip(complete).ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
        let Library { release, process } = library;
        let mut session = process.cupti.session();
        let per_thread_buffers = session.per_thread_attribute.unwrap_or(release >= 13000);
        session.client = Some(Client { release, request, per_thread_buffers });
        process.cupti.delivery.set_callback(complete);
        Ok(())
    }

    fn cuptiActivityRegisterTimestampCallback(library, clock: Option<extern "C" fn() -> u64>) {
        let clock = clock.ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
        library.process.cupti.session().client_clock = Some(clock);
        Ok(())
    }

    fn cuptiActivityEnable(library, kind: CUpti_ActivityKind) {
        library.set_kind(kind, true)
    }

    fn cuptiActivityDisable(library, kind: CUpti_ActivityKind) {
        library.set_kind(kind, false)
    }

    fn cuptiActivityEnableRuntimeApi(library, cbid: u32, on: u8) {
        library.set_call(Domain::Runtime, cbid, on != 0)
    }

    fn cuptiActivityEnableDriverApi(library, cbid: u32, on: u8) {
        library.set_call(Domain::Driver, cbid, on != 0)
    }

    fn cuptiActivityFlushAll(library, flags: u32) {
        library.need_device()?;
        let Process { cupti, config, .. } = library.process;
        cupti.flush(config, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED != 0)
    }

    fn cuptiActivityGetNextRecord(
        library,
        buffer: *const u8,
        valid_size: usize,
        record: Option<&mut *const u8>,
    ) {
        let record = record.filter(|_| !buffer.is_null()).ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
        let mut offset = 0;
        if !record.is_null() {
            offset = record.addr().wrapping_sub(buffer.addr());
            offset = library.record_end(buffer, valid_size, offset)?;
        }
        library.record_end(buffer, valid_size, offset)?;
        *record = buffer.wrapping_add(offset);
        Ok(())
    }

    fn cuptiActivityGetNumDroppedRecords(library, _context: usize, _stream: u32, count: Out<usize>) {
        if library.release >= 13020 && library.need_device().is_err() {
            forbid("cuptiActivityGetNumDroppedRecords with no device, which crashes from 13.2");
        }
        count.set(library.process.cupti.dropped.swap(0, Ordering::Relaxed))
    }

    fn playRecords(library, bytes: *const u8, length: usize) {
        // SAFETY: the test that calls this passes its own bytes.
        library.process.cupti.play(unsafe { std::slice::from_raw_parts(bytes, length) })
    }

    fn cuptiFinalize(library) {
        if (12040..13000).contains(&library.release) {
            forbid("cuptiFinalize, which crashes on CUPTI 12.4 to 12.9");
        }
        let mut session = library.process.cupti.session();
        (session.subscribed, session.filter) = (false, Filter::default());
        Ok(())
    }
}

impl Library {
    fn need_device(self) -> Outcome {
        match self.release {
            _ if self.process.config.devices > 0 => Ok(()),
            ..13000 => Err(CUPTI_ERROR_NOT_INITIALIZED),
            _ => Err(CUPTI_ERROR_UNKNOWN),
        }
    }

    /// The driver serves only the first copy of the library that asks.
    fn attach(self) -> Outcome {
        self.need_device()?;
        let first = *self.process.cupti.session().attached_release.get_or_insert(self.release);
        if first == self.release {
            Ok(())
        } else {
            Err(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        }
    }

    fn set_kind(self, kind: CUpti_ActivityKind, on: bool) -> Outcome {
        self.attach()?;
        if !(1..CUPTI_ACTIVITY_KIND_COUNT).contains(&kind) {
            return Err(CUPTI_ERROR_INVALID_KIND);
        }
        if on && kind == CUPTI_ACTIVITY_KIND_KERNEL {
            forbid("enabling CUPTI_ACTIVITY_KIND_KERNEL, which serialises the job's kernels");
        }
        self.process.cupti.session().filter.set_kind(self.release, kind, on);
        Ok(())
    }

    fn set_call(self, domain: Domain, cbid: u32, on: bool) -> Outcome {
        self.need_device()?;
        call_names::name(self.release, domain, cbid).ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
        let has_context = self.process.driver.has_context();
        self.process.cupti.session().filter.set_call(domain, cbid, on, has_context);
        Ok(())
    }

    /// Where the record at `offset` ends, if all of it is there.
    #[inline]
    fn record_end(
        self,
        buffer: *const u8,
        valid: usize,
        offset: usize,
    ) -> Result<usize, CUptiResult> {
        let left = valid.saturating_sub(offset);
        if left < size_of::<CUpti_ActivityKind>() {
            return Err(CUPTI_ERROR_MAX_LIMIT_REACHED);
        }
        // SAFETY: these bytes are among those that the caller says are valid.
        let kind = unsafe { buffer.add(offset).cast::<CUpti_ActivityKind>().read_unaligned() };
        match (bindings::layout(self.release).size)(kind) {
            Some(size) if size <= left => Ok(offset + size),
            Some(_) => Err(CUPTI_ERROR_MAX_LIMIT_REACHED),
            None if self.release < 12040 => Err(CUPTI_ERROR_UNKNOWN),
            None => Err(CUPTI_ERROR_INVALID_KIND),
        }
    }
}
