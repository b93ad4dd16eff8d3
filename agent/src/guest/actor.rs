//! A thread that owns some state, and does other threads' jobs on it.

use std::io;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::{Stop, Worker};

/// For the disk this is several minutes of tape.
const MAX_QUEUED_JOBS: usize = 2048;

type Job<State> = Box<dyn FnOnce(&mut State) + Send>;

/// Dropping it asks the thread to stop.
pub struct Actor<State, Outcome = ()> {
    worker: Worker<Outcome>,
    jobs: Sender<Job<State>>,
}

/// The thread's own side.
pub struct Inbox<State> {
    jobs: Receiver<Job<State>>,
    stop: Stop,
}

impl<State: 'static, Outcome: Send + 'static> Actor<State, Outcome> {
    pub fn spawn(
        name: &str,
        work: impl FnOnce(Inbox<State>) -> Outcome + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, jobs) = crossbeam_channel::bounded(MAX_QUEUED_JOBS);
        let worker = Worker::spawn(name, |stop| work(Inbox { jobs, stop: stop.clone() }))?;
        Ok(Actor { worker, jobs: sender })
    }

    pub fn thread(&self) -> &Thread {
        self.worker.thread()
    }

    /// Never waits. Returns whether there was room for the job.
    pub fn post(&self, job: impl FnOnce(&mut State) + Send + 'static) -> bool {
        let is_queued = self.jobs.try_send(Box::new(job)).is_ok();
        self.thread().unpark();
        is_queued
    }

    /// The job's answer, unless the thread has ended or takes longer than `limit`.
    pub fn ask<T: Send + 'static>(
        &self,
        limit: Duration,
        job: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Option<T> {
        let deadline = Instant::now() + limit;
        let (sender, answer) = crossbeam_channel::bounded(1);
        let job = Box::new(move |state: &mut State| drop(sender.send(job(state))));
        self.jobs.send_deadline(job, deadline).ok()?;
        self.thread().unpark();
        answer.recv_deadline(deadline).ok()
    }

    /// As [`Worker::finish`].
    pub fn finish(&self, limit: Duration) -> Option<Outcome> {
        self.worker.finish(limit)
    }
}

impl<State, Outcome> Drop for Actor<State, Outcome> {
    fn drop(&mut self) {
        self.worker.ask_to_stop();
    }
}

impl<State> Inbox<State> {
    /// Does the jobs that wait. Returns whether to go on.
    pub fn serve(&self, state: &mut State) -> bool {
        let goes_on = !self.stop.is_asked();
        self.jobs.try_iter().for_each(|job| job(state));
        goes_on
    }

    /// Does jobs as they come, for `period`. Returns whether to go on.
    pub fn serve_for(&self, period: Duration, state: &mut State) -> bool {
        let end = Instant::now() + period;
        while self.serve(state) {
            match end.checked_duration_since(Instant::now()) {
                Some(left) => thread::park_timeout(left),
                None => return true,
            }
        }
        false
    }
}
