//! Timestamps and ids that jump.

use kerntape_tests::{Job, Recorded};

#[test]
fn a_stepped_wall_clock_changes_no_duration_and_no_order() {
    for seconds in [3600, -3600, 30, -30] {
        let code = format!(
            "began = time.time_ns(); os.environ['CUDA_SIM_CLOCK_STEP_AT'] = str(began + 10**9)\n\
             os.environ['CUDA_SIM_CLOCK_STEP_NS'] = str({seconds} * 10**9); count = 0\n\
             while time.time_ns() < began + 2 * 10**9: gpu.enqueue(1, 50_000_000); gpu.wait(); count += 1\n\
             print(began, time.time_ns(), count)"
        );
        let job = Job::python(&code).with_fault("FAULT_CLOCK", "1");
        let outcome = job.env("CUDA_SIM_FIRST_CORRELATION", (u32::MAX - 20).to_string()).succeed();
        let numbers: Vec<u64> = outcome.stdout.split_whitespace().flat_map(str::parse).collect();
        let [began, ended, count] = numbers[..] else { panic!("{}", outcome.stdout) };

        let recorded = Recorded::of(&outcome);
        assert_eq!(recorded.kernels() as u64, count, "{seconds}: {:?}", recorded.process);
        for event in &recorded.events {
            assert!(
                began < event.start && event.start <= event.end && event.end < ended + 1_000_000
            );
            // The step is measured, and not to the nanosecond.
            let error = (event.end - event.start).abs_diff(50_000_000);
            assert!(event.kind != "kernel" || error < 100_000, "{event:?}");
        }
        let arrows = outcome.trace().trace_events.iter().filter(|event| event.ph == "f").count();
        assert_eq!(arrows as u64, 2 * count, "each kernel and each wait has its call");
    }
}
