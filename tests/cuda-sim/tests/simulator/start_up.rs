use std::fs;
use std::process::Command;

use cuda_sim::constants::*;
use xtask::cuda::RELEASES;

use crate::client::{KERNELS, ledger};
use crate::run::{folder, on};

#[test]
fn cu_init_starts_the_injection_library_once_even_with_no_device() {
    on("13.0").with("DEVICES", 0).passes(|client| {
        let source = r#"
            #include <stdio.h>
            int InitializeInjection(void) {
                FILE *log = fopen("log", "a");
                fputs("started", log);
                return fclose(log) == 0;
            }"#;
        fs::write("injection.c", source).unwrap();
        let cc = ["-shared", "-fPIC", "-o", "injection.so", "injection.c"];
        xtask::process::run(Command::new("cc").args(cc)).unwrap();
        for _ in 0..2 {
            assert_eq!(call!(client, cuInit(0)), CUDA_ERROR_NO_DEVICE);
            assert_eq!(fs::read_to_string(folder().join("log")).unwrap(), "started");
        }
    });
}

#[test]
fn each_release_has_its_own_version_records_and_functions() {
    let versions_and_sizes =
        [(18, 200), (18, 208), (22, 208), (26, 208), (130001, 216), (130501, 248)];
    for (release, expected) in RELEASES.into_iter().zip(versions_and_sizes) {
        on(release.name).passes(|client| {
            let mut version = 0u32;
            ok!(client, cuptiGetVersion(&raw mut version));
            client.job(&[KERNELS]).run(0, [1]);
            assert_eq!((version, client.flush(0)[0].bytes.len()), expected);
            assert_eq!(client.has("cuptiActivityEnableDriverApi"), release.number() >= 12050);
        });
    }
}

#[test]
fn there_is_one_subscriber_at_a_time() {
    on("13.0").passes(|client| {
        let (mut first, mut second) = (0usize, 0usize);
        ok!(client, cuptiSubscribe(&raw mut first, 0, 0));
        let refusal = call!(client, cuptiSubscribe(&raw mut second, 0, 0));
        assert_eq!(refusal, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        ok!(client, cuptiUnsubscribe(first));
        ok!(client, cuptiSubscribe(&raw mut second, 0, 0));
    });
}

#[test]
fn thread_ids_are_pthread_values_until_asked_otherwise() {
    on("13.0").passes(|client| {
        let job = client.job(&[CUPTI_ACTIVITY_KIND_DRIVER]);
        job.launch(0, 1);
        ok!(client, cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
        job.launch(0, 1);
        // SAFETY: neither call has preconditions.
        let (pthread, system) = unsafe { (libc::pthread_self() as u32, libc::gettid() as u32) };
        let records = client.records(&client.flush(0));
        assert_eq!(records.iter().map(|r| r.call_thread()).collect::<Vec<_>>(), [pthread, system]);
        assert_eq!(ledger("thread"), [system, system]);
    });
}

#[test]
fn single_calls_can_only_be_chosen_within_an_enabled_kind() {
    const LAUNCH: u32 = 307;
    on("12.8").passes(|client| {
        let job = client.job(&[]);
        // There is a context by now, so this has no effect.
        ok!(client, cuptiActivityEnableDriverApi(LAUNCH, 1));
        job.run(0, [1]);
        ok!(client, cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DRIVER));
        job.run(0, [1]);
        assert_eq!(ledger("name"), ["cuLaunchKernel", "cuStreamSynchronize"]);
        ok!(client, cuptiActivityEnableDriverApi(LAUNCH, 0));
        job.run(0, [1]);
        assert_eq!(ledger("name")[2..], ["cuStreamSynchronize"]);
    });
}
