//! Events and trees as text with no ids in it, to compare across dictionaries and windows.

use kerntape_trace_model::tree::Window;
use kerntape_trace_model::*;

pub const UNATTRIBUTED: &str = "unattributed";

/// An event and its parent.
pub type Edge = (String, String);

/// Spells out every field of an event.
pub trait Fact {
    fn fact(&self, dictionary: &Dictionary) -> String;
}

impl Fact for Span {
    fn fact(&self, dictionary: &Dictionary) -> String {
        let Span { start, end, thread, name, fields, kind } = *self;
        let fields = fields.map(|fields| &dictionary[fields]);
        format!("span {:?}", (start, end, thread, &dictionary[name], kind, fields))
    }
}

impl Fact for Call {
    fn fact(&self, dictionary: &Dictionary) -> String {
        let Call { start, end, thread, correlation, api } = *self;
        let Api { name, domain, callback_id, args: _ } = dictionary[api];
        let api = (&dictionary[name], domain, callback_id);
        format!("call {:?}", (start, end, thread, correlation, api))
    }
}

impl Fact for DeviceEvent {
    fn fact(&self, dictionary: &Dictionary) -> String {
        let DeviceEvent { start, end, correlation, work, cuda_event } = *self;
        let Work { name, device, context, stream, graph, graph_node, detail, args: _ } =
            dictionary[work];
        let work = (&dictionary[name], device, context, stream, graph, graph_node, detail);
        format!("device {:?}", (start, end, correlation, cuda_event, work))
    }
}

impl Fact for MemoryEvent {
    fn fact(&self, dictionary: &Dictionary) -> String {
        let without_id = MemoryEvent { place: Dictionary::default().name(""), ..*self };
        format!("{without_id:?} in {:?}", &dictionary[self.place])
    }
}

impl Fact for Supplement {
    fn fact(&self, _: &Dictionary) -> String {
        format!("{self:?}")
    }
}

pub fn facts(events: &Events, dictionary: &Dictionary) -> Vec<String> {
    sorted(
        (events.spans.iter().map(|event| event.fact(dictionary)))
            .chain(events.calls.iter().map(|event| event.fact(dictionary)))
            .chain(events.device.iter().map(|event| event.fact(dictionary)))
            .chain(events.memory.iter().map(|event| event.fact(dictionary)))
            .chain(events.supplements.iter().map(|event| event.fact(dictionary))),
    )
}

/// One for each of the window's own events, found by walking its trees.
pub fn edges(window: &Window, dictionary: &Dictionary) -> Vec<Edge> {
    let forest = window.forest();
    let mut edges = Vec::new();
    let mut add =
        |event: &dyn Fact, parent: &str| edges.push((event.fact(dictionary), parent.into()));
    for node in forest.roots().flat_map(|root| root.depth_first()) {
        let parent = as_parent(node.span(), dictionary);
        assert!(node.children().is_sorted_by_key(|child| child.span().unwrap().start));
        assert!(node.calls().is_sorted_by_key(|call| call.call().start));
        for child in node.children().filter(|child| !child.continues()) {
            assert_eq!(child.thread(), node.thread());
            add(child.span().unwrap(), &parent);
        }
        for call in node.calls() {
            assert_eq!(call.call().thread, node.thread());
            add(call.call(), &parent);
            let launch = call.call().fact(dictionary);
            call.device_events().for_each(|event| add(event, &launch));
        }
        node.memory_events().for_each(|event| add(event, &parent));
        node.supplements().for_each(|event| add(event, &parent));
    }
    forest.unattributed().for_each(|event| add(event, UNATTRIBUTED));
    edges
}

/// Without its end, which an earlier window may not know.
pub fn as_parent(span: Option<&Span>, dictionary: &Dictionary) -> String {
    span.map_or("the root".into(), |span| span.opened().fact(dictionary))
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// Compares sorted lists, and shows the first difference and not all of both.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) {
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found, expected);
    }
    assert_eq!(found.len(), expected.len());
}
