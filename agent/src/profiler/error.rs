/// Why a profiler could not do what was asked. A missing GPU is not among the reasons: see
/// [`Trace::why_no_gpu`](crate::Trace::why_no_gpu).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A process has one profiler at a time.
    #[error("another kerntape profiler is running in this process: stop it first")]
    AlreadyRunning,
    /// It was stopped before.
    #[error("the profiler has been stopped already")]
    Stopped,
    /// This process is a fork of the one that started it.
    #[error("the profiler belongs to the parent process: start another in this one")]
    Forked,
    /// `stop` waits for the callback, so the callback cannot call it.
    #[error("a profiler cannot be stopped from its own on_trace callback")]
    InCallback,
    /// A setting, or its variable, has a value that it cannot have.
    #[error("{0}")]
    BadSetting(String),
    /// The system would not start a thread.
    #[error("cannot start a thread ({0}). Raise the limit on processes")]
    NoThread(#[source] std::io::Error),
    /// The recording has ended under the profiler, as it does at the process's exit.
    #[error(
        "the recording has ended, because the process is exiting or of a fault shown on stderr"
    )]
    Ended,
}
