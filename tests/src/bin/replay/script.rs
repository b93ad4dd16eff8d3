//! A trace's events as records, in the order in which CUPTI would write them.

use cuda_sim::constants::CUPTI_SYNCHRONIZATION_INVALID_VALUE;
use cuda_sim::record::{Activity, Kernel, Memcpy, Memset, Name, PeerCopy, Place, Record, Wait};
use cuda_sim::replay::Device;
use inspect::chrome::Process;
use trace_model::tree::Builder;
use trace_model::{Detail, DeviceEvent, DeviceProperties, Dictionary};

pub struct Script {
    pub devices: Vec<Device>,
    /// With times from the first start.
    records: Vec<Record>,
    length_ns: u64,
    correlations: u32,
}

impl Script {
    pub fn new(Process { info, dictionary, events, .. }: Process) -> Script {
        let window = Builder::build(events, &dictionary);
        let events = window.events();
        let ids = events.calls.iter().map(|call| call.correlation);
        let ids = ids.chain(events.device.iter().filter_map(|event| event.correlation));
        let (first_id, unused_id) = (ids.clone().min().unwrap_or(0), ids.max().unwrap_or(0) + 1);

        // Work is written when it is launched, and a call when it returns.
        let mut written = Vec::new();
        for (row, event) in events.device.iter().enumerate() {
            let launch = window.launch(row);
            let record = Record {
                start: event.start,
                end: event.end,
                correlation: event.correlation.unwrap_or(unused_id),
                thread: launch.map_or(1, |call| call.thread as u32),
                activity: activity(event, &dictionary),
            };
            written.push((launch.map_or(event.start, |call| call.start), record));
        }
        for call in &events.calls {
            if let Some(activity) = Activity::call(&dictionary[dictionary[call.api].name]) {
                let (start, end, correlation) = (call.start, call.end, call.correlation);
                let thread = call.thread as u32;
                written.push((end, Record { start, end, correlation, thread, activity }));
            }
        }
        written.sort_by_key(|&(time, _)| time);

        let first = written.iter().map(|(_, record)| record.start).min().unwrap_or(0);
        let records: Vec<Record> = (written.into_iter())
            .map(|(_, r)| Record { start: r.start - first, end: r.end - first, ..r })
            .collect();
        let last_device = dictionary.works().map(|work| work.device).max().unwrap_or(0);
        Script {
            devices: (0..=last_device).map(|id| device(info.device(id))).collect(),
            length_ns: records.iter().map(|record| record.end).max().unwrap_or(0),
            correlations: unused_id - first_id + 1,
            records,
        }
    }

    /// The records from `clock` on, which it moves past them. Round 0 has the trace's own timing.
    /// Later ones are stretched by up to 3%, as exact repeats would compress unrealistically well.
    pub fn round(&self, round: u32, clock: &mut u64) -> impl Iterator<Item = Record> + use<'_> {
        let stretch = u64::from(round.wrapping_mul(0x9e37_79b9) >> 17);
        let start = *clock;
        let time = move |offset: u64| start + offset + ((offset * stretch) >> 20);
        *clock = time(self.length_ns) + 1000;
        let shift = round.wrapping_mul(self.correlations);
        self.records.iter().map(move |record| Record {
            start: time(record.start),
            end: time(record.end),
            correlation: record.correlation.wrapping_add(shift),
            ..*record
        })
    }
}

fn activity(event: &DeviceEvent, dictionary: &Dictionary) -> Activity {
    let work = &dictionary[event.work];
    let place = Place {
        device: work.device,
        context: work.context,
        stream: work.stream,
        graph: work.graph,
        graph_node: work.graph_node,
    };
    match work.detail {
        Detail::Kernel(kernel) => Activity::Kernel(Kernel {
            place,
            name: Name::new(&dictionary[work.name]),
            grid: kernel.grid,
            block: kernel.block,
            registers: kernel.registers_per_thread as u16,
            static_shared: kernel.static_shared_memory,
            dynamic_shared: kernel.dynamic_shared_memory,
        }),
        Detail::Memcpy(details) => {
            let copy = Memcpy {
                place,
                bytes: details.bytes,
                copy_kind: details.kind as u32,
                src_kind: details.source as u32,
                dst_kind: details.destination as u32,
                asynchronous: true,
            };
            details.peers.map_or(Activity::Memcpy(copy), |peers| {
                Activity::PeerCopy(PeerCopy {
                    copy,
                    src_device: peers.source_device,
                    src_context: peers.source_context,
                    dst_device: peers.destination_device,
                    dst_context: peers.destination_context,
                })
            })
        }
        Detail::Memset(memset) => Activity::Memset(Memset {
            place,
            bytes: memset.bytes,
            value: memset.value,
            memory_kind: memset.memory as u32,
            asynchronous: true,
        }),
        Detail::Wait(kind) => Activity::Sync(Wait {
            sync_type: kind as u32,
            context: work.context,
            stream: work.stream,
            event: match event.cuda_event {
                0 => CUPTI_SYNCHRONIZATION_INVALID_VALUE,
                id => id,
            },
        }),
        Detail::Graph => Activity::Graph(place),
    }
}

/// It keeps the simulator's name, so that nobody takes the replay for a recording from that GPU.
fn device(known: Option<&DeviceProperties>) -> Device {
    known.map_or_else(Device::default, |gpu| Device {
        total_memory: gpu.total_global_mem,
        compute_major: gpu.compute_major,
        compute_minor: gpu.compute_minor,
        multiprocessors: gpu.num_sms,
        max_threads_per_multiprocessor: gpu.max_threads_per_multiprocessor,
        shared_per_block_opt_in: gpu.shared_mem_per_block_optin,
        shared_per_multiprocessor: gpu.shared_mem_per_multiprocessor,
        ..Device::default()
    })
}
