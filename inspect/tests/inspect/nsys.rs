//! Nsight Systems' SQLite exports, on a small one of our own.

use kerntape_inspect::{Keep, Process};
use rusqlite::Connection;
use trace_model::{
    ApiDomain, CopyKind, Detail, MemoryKind, Producer, SpanKind, UNFINISHED, WaitKind,
};

use crate::common::{gzip, read_all, refusal, spans, works};

const START: u64 = 1_700_000_000_000_000_000;

/// Processes 40 and 50 both have the correlation id 1.
const TABLES: &str = "
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, 'gemm<float>(float *)'), (2, 'cudaLaunchKernel_v7000'),
  (3, 'cuMemcpyHtoD_v2'), (4, 'ProfilerStep#7'), (5, CAST(x'6361ff' AS TEXT)), (6, 'loader'),
  (7, 'API_KEY=hunter2');
CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1700000000000000000);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'API_KEY=hunter2');
CREATE TABLE TARGET_INFO_GPU (id, name, smCount);
INSERT INTO TARGET_INFO_GPU VALUES (0, 'Test GPU', 4);
CREATE TABLE ThreadNames (nameId, globalTid);
INSERT INTO ThreadNames VALUES (6, 40 << 24 | 41);
CREATE TABLE MPI_RANKS (globalTid, rank);
INSERT INTO MPI_RANKS VALUES (50 << 24 | 50, 3);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (demangledName, newColumn, start, end, deviceId, streamId,
  correlationId, globalPid, gridX, gridY, gridZ, blockX, registersPerThread);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1, 0, 300, 400, 0, 7, 1, 40 << 24, 8, 2, 1, 128, 32),
  (5, 0, 310, 320, 1, 7, 1, 50 << 24, 1, 1, 1, 1, 16), (1, 0, NULL, NULL, 1, 7, 2, 50 << 24, 1, 1, 1, 1, 16);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, globalPid, correlationId, bytes, copyKind, srcKind, dstKind);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (500, 600, 40 << 24, 2, 5 << 30, 1, 0, 2);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, globalPid, bytes, memKind, value);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (610, 620, 40 << 24, 64, 2, 9);
CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION (start, end, globalPid, syncType, eventId);
INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES (630, 640, 40 << 24, 3, 4294967295);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, eventClass, globalTid, correlationId, nameId);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (200, 250, 0, 40 << 24 | 41, 1, 2),
  (200, 250, 67, 40 << 24 | 41, 1, 2), (260, 270, 1, 40 << 24 | 41, 2, 3), (-20, -10, 0, 50 << 24 | 50, 1, 2);
CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid, domainId, int64Value);
INSERT INTO NVTX_EVENTS VALUES (1, NULL, 75, 'mine', NULL, 40 << 24 | 41, 1, NULL),
  (100, 700, 59, NULL, 4, 40 << 24 | 41, 0, NULL), (110, NULL, 34, 'mark', NULL, 40 << 24 | 41, 1, -5),
  (120, NULL, 60, 'open', NULL, 40 << 24 | 41, 0, NULL);
CREATE TABLE CUDA_GPU_MEMORY_USAGE_EVENTS (start, globalPid, deviceId, bytes, memKind, memoryOperationType);
INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS VALUES (150, 40 << 24, 0, 512, 2, 1), (130, 40 << 24, 0, 2048, 2, 0);
";

fn database(statements: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = format!("PRAGMA page_size = 512; BEGIN; {statements}; COMMIT");
    Connection::open(&file).unwrap().execute_batch(&script).unwrap();
    std::fs::read(&file).unwrap()
}

pub fn export() -> Vec<u8> {
    database(TABLES)
}

#[test]
fn each_process_gets_its_own_work() {
    let [first, second] = read_all(export()).try_into().unwrap();
    let Process { info, dictionary, events, .. } = &first;
    assert_eq!((info.pid, info.producer, info.complete), (40, Some(Producer::Nsys), true));
    assert_eq!((&*info.devices[0].name, &*info.thread_names[&41]), ("Test GPU", "loader"));
    let kernel = events.device[0];
    assert_eq!((kernel.start, kernel.end, kernel.correlation), (START + 300, START + 400, Some(1)));
    let names: Vec<_> = works(&first).iter().map(|work| &dictionary[work.name]).collect();
    let copy = "Memcpy HtoD (Pageable -> Device)";
    assert_eq!(names, ["gemm<float>(float *)", copy, "Memset (Device)", "Stream Sync"]);
    let details: Vec<_> = works(&first).iter().map(|work| work.detail).collect();
    let [Detail::Kernel(kernel), Detail::Memcpy(copy), Detail::Memset(memset), wait] = details[..]
    else {
        panic!("{details:?}");
    };
    assert_eq!((kernel.grid, kernel.block[0], kernel.registers_per_thread), ([8, 2, 1], 128, 32));
    assert_eq!((copy.bytes, copy.kind), (5 << 30, CopyKind::HostToDevice));
    assert_eq!((memset.bytes, memset.memory, memset.value), (64, MemoryKind::Device, 9));
    assert_eq!(wait, Detail::Wait(WaitKind::Stream));

    let info = &second.info;
    assert_eq!((info.rank, info.start_ns, info.losses.no_timestamp), (Some(3), START - 20, 1));
    assert_eq!(&second.dictionary[works(&second)[0].name], "ca\u{fffd}");
}

#[test]
fn calls_ranges_and_allocations_are_read() {
    let process = read_all(export()).remove(0);
    let Process { dictionary, events, .. } = &process;
    let apis = events.calls.iter().map(|call| dictionary[call.api]);
    assert_eq!(
        Vec::from_iter(apis.map(|api| (&dictionary[api.name], api.domain))),
        [("cudaLaunchKernel", ApiDomain::Runtime), ("cuMemcpyHtoD_v2", ApiDomain::Driver)]
    );
    let expected = [
        ("ProfilerStep#7", START + 100, START + 700),
        ("mark", START + 110, START + 110),
        ("open", START + 120, UNFINISHED),
    ];
    assert_eq!(spans(&process), expected);
    assert_eq!(events.spans[0].kind, SpanKind::ProfileStep);
    assert_eq!(&dictionary[events.spans[1].fields.unwrap()], r#"{"domain":"mine","payload":-5}"#);
    let levels = events.memory.iter().map(|event| (event.increase_bytes, event.current_allocated));
    assert_eq!(Vec::from_iter(levels), [(2048, 2048), (-512, 1536)]);
}

#[test]
fn the_recorded_environment_goes_no_further() {
    let processes = kerntape_inspect::read(&export()[..], Keep::AllArgs).unwrap();
    let everything = format!("{processes:?}");
    assert!(everything.contains("gemm") && !everything.contains("hunter2"));
}

#[test]
fn a_cut_export_gives_its_whole_pages() {
    let (whole, mut counts) = (export(), Vec::new());
    for length in (100..whole.len()).step_by(300) {
        match kerntape_inspect::read(&whole[..length], Keep::Events) {
            Ok(processes) => {
                assert!(processes.iter().all(|process| !process.info.complete), "{length}");
                counts.push(processes.iter().map(|process| process.events.len()).sum::<usize>());
            }
            Err(cause) => assert!(cause.to_string().contains("ends before"), "{length}: {cause}"),
        }
    }
    assert!(counts.is_sorted() && counts.last() >= Some(&8), "{counts:?}");
    let packed = gzip(&whole);
    let [processes, cut] = [packed.len(), packed.len() - 4].map(|end| read_all(&packed[..end]));
    assert_eq!((processes[0].info.complete, cut[0].info.complete), (true, false));
    assert_eq!(processes[0].events, cut[0].events);
}

#[test]
fn another_database_is_refused() {
    assert!(refusal(database("CREATE TABLE losses (x)")).contains("Nsight Systems did not export"));
    let endless = "CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS
        WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n";
    assert!(refusal(database(endless)).contains("did not export"));
}

#[test]
fn the_names_of_xla_are_taken_apart() {
    let tables = TABLES.replace("'open'", "'Thunk:#name=dot,hlo_op=fusion.1#'");
    let Process { dictionary, events, .. } = read_all(database(&tables)).remove(0);
    let span = events.spans.last().unwrap();
    assert_eq!((&dictionary[span.name], span.kind), ("fusion.1", SpanKind::Operator));
    assert_eq!(dictionary.args(span.fields)["name"], "dot");
}
