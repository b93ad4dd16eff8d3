//! The three cases that Paddle's profiler tests its own event trees with.

use kerntape_trace_model::tree::{Builder, Node, Visitor};
use kerntape_trace_model::*;
use serde_json::json;

use crate::facts::sorted;
use crate::jobs::allocation;
use crate::trace::Trace;

/// A name, a start and an end in microseconds, and a thread or a stream.
type Row = (&'static str, u64, u64, u32);

/// Each call with its work, in the order of their correlation ids.
const FIVE_LAUNCHES: [(Row, Row); 5] = [
    (("cudalaunch1", 15, 17, 10), ("kernel1", 40, 55, 10)),
    (("cudalaunch2", 25, 35, 10), ("kernel2", 70, 95, 10)),
    (("cudalaunch3", 33, 37, 11), ("kernel3", 60, 65, 11)),
    (("cudaMemcpy1", 18, 19, 10), ("memcpy1", 56, 59, 10)),
    (("cudaMemset1", 38, 39, 11), ("memset1", 66, 69, 11)),
];

#[test]
fn a_call_that_outlasts_its_operator_goes_to_the_root() {
    let case = Case {
        spans: &[
            ("dataloader#1", 1, 10, 10),
            ("op1", 11, 20, 10),
            ("op2", 21, 30, 10),
            ("op3", 31, 40, 11),
        ],
        launches: &FIVE_LAUNCHES,
        supplement: Some(Supplement {
            input_shapes: [("X".into(), vec![vec![1, 2, 3], vec![4, 5, 6, 7]])].into(),
            dtypes: [("X".into(), vec!["int8".into(), "float32".into()])].into(),
            ..supplement_of_op1()
        }),
    };
    case.check(Expected {
        trees: [
            "root node[cudalaunch2>kernel2, dataloader#1[], \
             op1[cudalaunch1>kernel1, cudaMemcpy1>memcpy1, Allocate, Free, op1()], op2[]]",
            "root node[op3[cudalaunch3>kernel3, cudaMemset1>memset1]]",
        ],
        walks: [&["root node", "dataloader#1", "op1", "op2"], &["root node", "op3"]],
        visits: "cudalaunch2 kernel2 dataloader#1 op1 cudalaunch1 kernel1 cudaMemcpy1 memcpy1 \
                 Allocate Free op1() op2 op3 cudalaunch3 kernel3 cudaMemset1 memset1",
    });
}

#[test]
fn without_spans_all_calls_go_to_their_threads_roots() {
    Case { spans: &[], launches: &FIVE_LAUNCHES, supplement: None }.check(Expected {
        trees: [
            "root node[cudalaunch1>kernel1, cudaMemcpy1>memcpy1, cudalaunch2>kernel2]",
            "root node[cudalaunch3>kernel3, cudaMemset1>memset1]",
        ],
        walks: [&["root node"], &["root node"]],
        visits: "cudalaunch1 kernel1 cudaMemcpy1 memcpy1 cudalaunch2 kernel2 \
                 cudalaunch3 kernel3 cudaMemset1 memset1",
    });
}

#[test]
fn a_call_goes_to_the_deepest_of_nested_operators() {
    let case = Case {
        spans: &[("op1", 10, 100, 10), ("op2", 30, 70, 10), ("op3", 2, 120, 11)],
        launches: &[
            (("cudalaunch1", 15, 25, 10), ("kernel1", 40, 55, 10)),
            (("cudalaunch2", 35, 45, 10), ("kernel2", 70, 95, 10)),
            (("cudalaunch3", 10, 55, 11), ("kernel3", 60, 75, 11)),
        ],
        supplement: Some(supplement_of_op1()),
    };
    case.check(Expected {
        trees: [
            "root node[op1[cudalaunch1>kernel1, Allocate, Free, op1(), op2[cudalaunch2>kernel2]]]",
            "root node[op3[cudalaunch3>kernel3]]",
        ],
        walks: [&["root node", "op1", "op2"], &["root node", "op3"]],
        visits: "op1 cudalaunch1 kernel1 Allocate Free op1() op2 cudalaunch2 kernel2 \
                 op3 cudalaunch3 kernel3",
    });
}

/// Paddle's own cases are too shallow to tell the orders apart.
#[test]
fn the_visitor_goes_breadth_first_and_not_depth_first() {
    let spans = &[("a", 1, 5, 10), ("a1", 2, 3, 10), ("b", 6, 9, 10), ("b1", 7, 8, 10)];
    let mut dictionary = Dictionary::default();
    let events = Case { spans, launches: &[], supplement: None }.events(&mut dictionary);
    let window = Builder::build(events, &dictionary);
    let forest = window.forest();
    let root = forest.roots().next().unwrap();
    assert_eq!(names(root.depth_first(), &dictionary), ["root node", "a", "a1", "b", "b1"]);
    assert_eq!(names(root.breadth_first(), &dictionary), ["root node", "a", "b", "a1", "b1"]);
    let mut visits = Visits(&dictionary, Vec::new());
    forest.visit(&mut visits);
    assert_eq!(visits.1, ["a", "b", "a1", "b1"]);
}

fn supplement_of_op1() -> Supplement {
    let (op_type, callstack) = ("op1".into(), "op1()".into());
    Supplement { thread: 10, time: 11_600, op_type, callstack, ..Supplement::default() }
}

struct Case<'a> {
    spans: &'a [Row],
    launches: &'a [(Row, Row)],
    /// It comes with an allocation and a free.
    supplement: Option<Supplement>,
}

/// For threads 10 and 11.
struct Expected<'a> {
    trees: [&'a str; 2],
    /// The same breadth first and depth first.
    walks: [&'a [&'a str]; 2],
    visits: &'a str,
}

impl Case<'_> {
    fn check(&self, expected: Expected) {
        let mut dictionary = Dictionary::default();
        let window = Builder::build(self.events(&mut dictionary), &dictionary);
        let forest = window.forest();
        assert_eq!(forest.roots().map(Node::thread).collect::<Vec<_>>(), [10, 11]);
        for ((root, tree), walk) in forest.roots().zip(expected.trees).zip(expected.walks) {
            assert_eq!(outline(root, &dictionary), tree);
            assert_eq!(names(root.breadth_first(), &dictionary), walk);
            assert_eq!(names(root.depth_first(), &dictionary), walk);
        }
        let mut visits = Visits(&dictionary, Vec::new());
        forest.visit(&mut visits);
        assert_eq!(visits.1.join(" "), expected.visits);

        let extra = [("System Cpu Utilization".into(), "0.25".into())].into();
        let process = ProcessInfo { pid: 10, extra, ..ProcessInfo::default() };
        self.check_trace(&Trace::of(&process, &dictionary, &[window]));
    }

    fn check_trace(&self, trace: &Trace) {
        assert_eq!(trace.top["schemaVersion"], 1);
        assert_eq!(trace.top["displayTimeUnit"], "ms");
        assert_eq!(trace.top["span_index"], "0");
        assert_eq!(trace.top["ExtraInfo"], json!({"System Cpu Utilization": "0.25"}));

        let find = |(name, start, end, home): Row, pid, track: &str| {
            let slice = trace.slices().find(|slice| slice.json["name"] == name).unwrap();
            assert_eq!((slice.start, slice.end, slice.track().0), (start * 1000, end * 1000, pid));
            let track_name = trace.metadata("thread_name", slice.track())["name"].as_str().unwrap();
            assert_eq!(track_name.split(',').next().unwrap(), format!("{track} {home}"));
            slice
        };
        for &row in self.spans {
            let category = if row.0.starts_with("op") { "cpu_op" } else { "user_annotation" };
            assert_eq!(find(row, 10, "thread").json["cat"], category);
        }
        let arrows = trace.arrows();
        for (correlation, &(call, work)) in (1..).zip(self.launches) {
            let (call, work) = (find(call, 10, "thread"), find(work, 0, "stream"));
            assert_eq!(call.json["cat"], "cuda_runtime");
            assert!(work.text("name").starts_with(work.text("cat").trim_start_matches("gpu_")));
            assert_eq!(call.json["args"]["correlation"], correlation);
            assert_eq!(work.json["args"]["correlation"], correlation);
            assert!(arrows.iter().any(|(from, to)| from.begins_with(call) && to.begins_with(work)));
        }
        assert_eq!(arrows.len(), self.launches.len());
        assert_eq!(trace.slices().count(), self.spans.len() + 2 * self.launches.len());

        let instants = trace.phase(&["i"]).map(|e| (e.start, e.json["args"]["Bytes"].as_i64()));
        let Some(supplement) = &self.supplement else { return assert_eq!(instants.count(), 0) };
        assert_eq!(sorted(instants), [(11_500, Some(50)), (11_600, None), (11_900, Some(-50))]);
        let Supplement { input_shapes, dtypes, .. } = supplement;
        let args =
            json!({"input_shapes": input_shapes, "input_dtypes": dtypes, "callstack": "op1()"});
        assert_eq!(trace.only("cpu_op", "op1").json["args"], args);
    }

    fn events(&self, dictionary: &mut Dictionary) -> Events {
        let mut events = Events::default();
        for &(name, start, end, thread) in self.spans {
            let kind =
                if name.starts_with("op") { SpanKind::Operator } else { SpanKind::Dataloader };
            let (name, thread) = (dictionary.name(name), thread.into());
            events.spans.push(Span {
                start: start * 1000,
                end: end * 1000,
                thread,
                name,
                fields: None,
                kind,
            });
        }
        for (correlation, &(call, work)) in (1..).zip(self.launches) {
            let (name, start, end, thread) = call;
            let (api, thread) =
                (crate::jobs::api(name, ApiDomain::Runtime, dictionary), thread.into());
            events.calls.push(Call {
                start: start * 1000,
                end: end * 1000,
                thread,
                correlation,
                api,
            });

            let (name, start, end, stream) = work;
            let detail = match name {
                "memcpy1" => Detail::Memcpy(Memcpy::default()),
                "memset1" => Detail::Memset(Memset::default()),
                _ => Detail::Kernel(Kernel::default()),
            };
            let work =
                Work { context: 10, stream, detail, ..crate::jobs::kernel(name, dictionary) };
            let (work, correlation) = (dictionary.work(work), Some(correlation));
            let (start, end) = (start * 1000, end * 1000);
            events.device.push(DeviceEvent { start, end, correlation, work, cuda_event: 0 });
        }
        if let Some(supplement) = &self.supplement {
            let free = MemoryEvent {
                kind: MemoryEventKind::Free,
                increase_bytes: -50,
                current_allocated: 0,
                ..allocation(11_900, 10, dictionary)
            };
            events.memory = vec![allocation(11_500, 10, dictionary), free];
            events.supplements.push(supplement.clone());
        }
        events
    }
}

fn names<'a>(nodes: impl Iterator<Item = Node<'a>>, dictionary: &Dictionary) -> Vec<&str> {
    nodes.map(|node| node.name(dictionary)).collect()
}

fn outline(node: Node, dictionary: &Dictionary) -> String {
    let mut parts = Vec::new();
    for call in node.calls() {
        let work = call.device_events().map(|event| dictionary[event.work].name);
        let names = [dictionary[call.call().api].name].into_iter().chain(work);
        parts.push(names.map(|name| &dictionary[name]).collect::<Vec<_>>().join(">"));
    }
    parts.extend(node.memory_events().map(|event| format!("{:?}", event.kind)));
    parts.extend(node.supplements().map(|supplement| supplement.callstack.clone()));
    parts.extend(node.children().map(|child| outline(child, dictionary)));
    format!("{}[{}]", node.name(dictionary), parts.join(", "))
}

struct Visits<'a>(&'a Dictionary, Vec<String>);

impl Visitor for Visits<'_> {
    fn span(&mut self, span: &Span) {
        self.1.push(self.0[span.name].into());
    }

    fn call(&mut self, call: &Call) {
        self.1.push(self.0[self.0[call.api].name].into());
    }

    fn device(&mut self, event: &DeviceEvent, launch: Option<&Call>) {
        assert_eq!(launch.map(|call| call.correlation), event.correlation);
        self.1.push(self.0[self.0[event.work].name].into());
    }

    fn memory(&mut self, event: &MemoryEvent) {
        self.1.push(format!("{:?}", event.kind));
    }

    fn supplement(&mut self, supplement: &Supplement) {
        self.1.push(supplement.callstack.clone());
    }
}
