//! The worker thread that gives buffers back, late and out of order.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{mem, thread};

use super::buffer::{Buffer, CompleteBuffer};
use crate::process;

/// How long a full buffer waits for a later one to overtake it.
const PATIENCE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Delivery {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    callback: Option<CompleteBuffer>,
    /// Due once all their work has ended.
    full: Vec<Buffer>,
    /// Due now.
    flushed: Vec<Buffer>,
    flushes_asked: u64,
    flushes_done: u64,
}

impl Delivery {
    /// As in CUPTI, the latest callback gets every buffer, even those that an earlier client lent.
    pub fn set_callback(&'static self, callback: CompleteBuffer) {
        if self.queue().callback.replace(callback).is_none() {
            let worker = thread::Builder::new().name("cuda-sim-cupti".into());
            worker.spawn(|| self.work()).expect("a thread for the worker");
        }
    }

    pub fn send_full(&self, buffer: Buffer) {
        self.queue().full.push(buffer);
        self.changed.notify_all();
    }

    pub fn for_each_full(&self, change: impl FnMut(&mut Buffer)) {
        self.queue().full.iter_mut().for_each(change);
    }

    pub fn take_full(&self, is_due: impl Fn(&Buffer) -> bool) -> Vec<Buffer> {
        self.queue().full.extract_if(.., |buffer| is_due(buffer)).collect()
    }

    /// Returns a ticket for [`Self::wait_for`].
    pub fn send_flushed(&self, buffers: Vec<Buffer>) -> u64 {
        let mut queue = self.queue();
        queue.flushed.extend(buffers);
        queue.flushes_asked += 1;
        self.changed.notify_all();
        queue.flushes_asked
    }

    pub fn wait_for(&self, ticket: u64) {
        drop(self.changed.wait_while(self.queue(), |queue| queue.flushes_done < ticket).unwrap());
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap()
    }

    fn work(&self) {
        loop {
            let no_flush = |queue: &Queue| queue.flushes_asked == queue.flushes_done;
            let idle = |queue: &mut Queue| no_flush(queue) && queue.full.is_empty();
            let queue = self.changed.wait_while(self.queue(), idle).unwrap();
            let unpaired = |queue: &mut Queue| {
                let now = process::now();
                let mut complete = queue.full.iter().filter(|buffer| buffer.is_complete(now));
                no_flush(queue) && complete.nth(1).is_none()
            };
            let mut queue = self.changed.wait_timeout_while(queue, PATIENCE, unpaired).unwrap().0;

            let now = process::now();
            let mut due = mem::take(&mut queue.flushed);
            due.extend(queue.full.extract_if(.., |buffer| buffer.is_complete(now)));
            let (callback, flushes) = (queue.callback.expect("set first"), queue.flushes_asked);
            drop(queue);
            due.into_iter().rev().for_each(|buffer| buffer.complete(callback));
            self.queue().flushes_done = flushes;
            self.changed.notify_all();
        }
    }
}
