//! Streams, events and every kind of wait.

use super::gpu::{CURRENT_CONTEXT, Event, Handle, Stream, id};
use super::{Call, Outcome};
use crate::constants::*;
use crate::ffi::Out;
use crate::process::{now, wait_until};
use crate::record::{Activity, Wait};

const NON_BLOCKING: u32 = 1;

driver_calls! {
    fn cuStreamCreate(call, stream: Out<Handle>, flags: u32) as "cudaStreamCreateWithFlags" {
        stream.set(call.create_stream(flags)?)
    }

    fn cuStreamCreateWithPriority(call, stream: Out<Handle>, flags: u32, _priority: i32)
    as "cudaStreamCreateWithPriority" {
        stream.set(call.create_stream(flags)?)
    }

    fn cuStreamDestroy_v2(call, stream: Handle) as "cudaStreamDestroy" {
        call.gpu()?.streams.remove(stream)
    }

    fn cuStreamQuery(call, stream: Handle) as "cudaStreamQuery" {
        has_passed(call.gpu()?.ready_at(stream)?)
    }

    fn cuEventCreate(call, event: Out<Handle>, _flags: u32) as "cudaEventCreateWithFlags" {
        let mut gpu = call.gpu()?;
        gpu.current_context()?;
        event.set(gpu.events.add(Event { context: CURRENT_CONTEXT.get(), ..Event::default() }))
    }

    fn cuEventDestroy_v2(call, event: Handle) as "cudaEventDestroy" {
        call.gpu()?.events.remove(event)
    }

    fn cuEventRecord(call, event: Handle, stream: Handle) as "cudaEventRecord" {
        let mut gpu = call.gpu()?;
        let done_at = gpu.ready_at(stream)?.max(now());
        let &mut Stream { context, capture, .. } = gpu.stream(stream)?.1;
        *gpu.events.get(event)? = Event { context, done_at, capture };
        Ok(())
    }

    fn cuEventQuery(call, event: Handle) as "cudaEventQuery" {
        has_passed(call.event(event)?.done_at)
    }

    fn cuEventElapsedTime(call, milliseconds: Out<f32>, start: Handle, end: Handle)
    as "cudaEventElapsedTime" {
        milliseconds.set(call.milliseconds_between(start, end)?)
    }

    fn cuEventElapsedTime_v2(call, milliseconds: Out<f32>, start: Handle, end: Handle)
    as "cudaEventElapsedTime" {
        milliseconds.set(call.milliseconds_between(start, end)?)
    }

    fn cuStreamWaitEvent(call, stream: Handle, event: Handle, _flags: u32) as "cudaStreamWaitEvent" {
        let awaited = call.event(event)?;
        let mut gpu = call.gpu()?;
        let (handle, stream) = gpu.stream(stream)?;
        if awaited.capture.is_some() {
            stream.capture = awaited.capture;
            return Ok(());
        }
        stream.idle_at = stream.idle_at.max(awaited.done_at);
        let context = stream.context;
        drop(gpu);
        let sync_type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT;
        call.wait(sync_type, 0, context, Some(handle), Some(event))
    }

    fn cuEventSynchronize(call, event: Handle) as "cudaEventSynchronize" {
        let Event { context, done_at, .. } = call.event(event)?;
        let sync_type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE;
        call.wait(sync_type, done_at, context, None, Some(event))
    }

    fn cuStreamSynchronize(call, stream: Handle) as "cudaStreamSynchronize" {
        let mut gpu = call.gpu()?;
        let idle_at = gpu.ready_at(stream)?;
        let (handle, &mut Stream { context, capture, .. }) = gpu.stream(stream)?;
        drop(gpu);
        if capture.is_some() {
            return Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
        let sync_type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
        call.wait(sync_type, idle_at, context, Some(handle), None)
    }

    fn cuCtxSynchronize(call) as "cudaDeviceSynchronize" {
        let idle_at = call.gpu()?.current_context()?.idle_at;
        let sync_type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE;
        call.wait(sync_type, idle_at, CURRENT_CONTEXT.get(), None, None)
    }
}

impl Call {
    fn create_stream(&self, flags: u32) -> Outcome<Handle> {
        let mut gpu = self.gpu()?;
        gpu.current_context()?;
        let (context, non_blocking) = (CURRENT_CONTEXT.get(), flags & NON_BLOCKING != 0);
        Ok(gpu.streams.add(Stream { context, non_blocking, ..Stream::default() }))
    }

    fn event(&self, event: Handle) -> Outcome<Event> {
        self.gpu()?.events.get(event).copied()
    }

    fn milliseconds_between(&self, start: Handle, end: Handle) -> Outcome<f32> {
        let (start, end) = (self.event(start)?.done_at, self.event(end)?.done_at);
        has_passed(start.max(end))?;
        Ok(end.wrapping_sub(start).cast_signed() as f32 / 1e6)
    }

    /// Blocks `until` then, and records the wait.
    fn wait(
        &self,
        sync_type: CUpti_ActivitySynchronizationType,
        until: u64,
        context: Handle,
        stream: Option<Handle>,
        event: Option<Handle>,
    ) -> Outcome {
        let start = now();
        wait_until(until);
        let [stream, event] =
            [stream, event].map(|handle| handle.map_or(CUPTI_SYNCHRONIZATION_INVALID_VALUE, id));
        let wait = Wait { sync_type, context: id(context), stream, event };
        self.emit(Activity::Sync(wait), start, now(), 0);
        self.gpu()?.context(context).map(drop)
    }
}

fn has_passed(time: u64) -> Outcome {
    if time <= now() { Ok(()) } else { Err(CUDA_ERROR_NOT_READY) }
}
