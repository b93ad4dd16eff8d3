//! Pairs one thread's begins and ends into spans.

use trace_model::{NameId, Span, SpanKind};

/// A thread's further spans are dropped and counted: it has leaked its guards.
const MAX_OPEN: usize = 1 << 14;
/// How long a step waits for the spans that were open at its end.
pub const STEP_PATIENCE_NS: u64 = 1_000_000_000;

struct Open {
    token: u64,
    span: Span,
}

/// A step that was ended inside spans of its own, as `step()` at the foot of a loop's body does.
/// Its end moves with theirs, until anything else begins.
struct Straddled {
    step: Span,
    /// Where those spans start in the stack.
    depth: usize,
    has_next_step: bool,
}

#[derive(Default)]
pub struct Nesting {
    open: Vec<Open>,
    /// How many at the bottom of the stack the tape has been told of.
    announced: usize,
    straddled: Option<Straddled>,
}

impl Nesting {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.straddled.is_none()
    }

    pub fn has_innermost(&self, name: NameId) -> bool {
        self.open.last().is_some_and(|open| open.span.name == name)
    }

    /// Unless the tape has been told of that span, which must then stay as it is.
    pub fn change_innermost_fields(&mut self, to: impl FnOnce(Option<NameId>) -> Option<NameId>) {
        if let Some(Open { span, .. }) = self.open[self.announced..].last_mut() {
            span.fields = to(span.fields);
        }
    }

    /// Returns whether there was room.
    #[inline]
    pub fn begin(&mut self, token: u64, span: Span, out: &mut Vec<Span>) -> bool {
        match &mut self.straddled {
            None => {}
            Some(straddled) if span.kind == SpanKind::ProfileStep && !straddled.has_next_step => {
                straddled.has_next_step = true;
            }
            Some(_) => self.settle_step(out),
        }
        let has_room = self.open.len() < MAX_OPEN;
        if has_room {
            self.open.push(Open { token, span });
        }
        has_room
    }

    /// Returns whether the span was open here.
    #[inline]
    pub fn end(&mut self, token: u64, time: u64, out: &mut Vec<Span>) -> bool {
        if self.straddled.is_none()
            && let Some(Open { span, .. }) = self.open.pop_if(|top| top.token == token)
        {
            self.announced = self.announced.min(self.open.len());
            out.push(Span { end: time.max(span.start), ..span });
            return true;
        }
        self.end_out_of_order(token, time, out)
    }

    /// As [`Self::end`], for an end from another thread, which has no place in this one's order.
    pub fn end_from_afar(&mut self, token: u64, time: u64, out: &mut Vec<Span>) -> bool {
        self.settle_step(out);
        let was_open = self.end(token, time, out);
        self.settle_step(out);
        was_open
    }

    #[cold]
    fn end_out_of_order(&mut self, token: u64, time: u64, out: &mut Vec<Span>) -> bool {
        let Some(depth) = self.open.iter().rposition(|open| open.token == token) else {
            return false;
        };
        let mut span = self.open.remove(depth).span;
        span.end = time.max(span.start);
        self.announced -= usize::from(depth < self.announced);

        if span.kind == SpanKind::ProfileStep {
            self.settle_step(out);
            if depth < self.open.len() {
                self.straddled = Some(Straddled { step: span, depth, has_next_step: false });
                return true;
            }
        } else if let Some(straddled) = &mut self.straddled {
            let is_its_own = depth >= straddled.depth;
            if is_its_own {
                straddled.step.end = straddled.step.end.max(span.end);
                if let Some(next) = self.open.last_mut().filter(|_| straddled.has_next_step) {
                    next.span.start = straddled.step.end;
                }
            }
            let own_spans = self.open.len() - usize::from(straddled.has_next_step);
            if !is_its_own || own_spans <= straddled.depth {
                self.settle_step(out);
            }
        }
        out.push(span);
        true
    }

    /// Stops waiting for the spans of a step that ended before `time`.
    pub fn settle_step_before(&mut self, time: u64, out: &mut Vec<Span>) {
        out.extend(self.straddled.take_if(|waiting| waiting.step.end < time).map(|s| s.step));
    }

    fn settle_step(&mut self, out: &mut Vec<Span>) {
        self.settle_step_before(u64::MAX, out);
    }

    /// Adds a notice for each open span that has had none, unless its start may yet move.
    pub fn announce(&mut self, out: &mut Vec<Span>) {
        let may_move = self.straddled.as_ref().is_some_and(|waiting| waiting.has_next_step);
        let settled = self.open.len() - usize::from(may_move);
        out.extend(self.open[self.announced.min(settled)..settled].iter().map(|open| open.span));
        self.announced = settled;
    }

    /// The spans that it has not given out.
    pub fn held(&mut self) -> impl Iterator<Item = &mut Span> {
        let step = self.straddled.iter_mut().map(|straddled| &mut straddled.step);
        self.open.iter_mut().map(|open| &mut open.span).chain(step)
    }
}

#[cfg(test)]
mod tests {
    use trace_model::{Dictionary, UNFINISHED};

    use super::*;

    /// A letter begins a span and its capital ends it, one a nanosecond. From `s` on they are steps.
    fn play(script: &str) -> String {
        let (mut nesting, mut spans, mut names) =
            (Nesting::default(), vec![], Dictionary::default());
        for (start, letter) in (0..).zip(script.chars()) {
            let token = letter.to_ascii_lowercase() as u64;
            if letter.is_uppercase() {
                assert!(nesting.end(token, start, &mut spans));
                continue;
            }
            let kind = if letter < 's' { SpanKind::UserDefined } else { SpanKind::ProfileStep };
            let name = names.name(&letter.to_string());
            let span = Span { start, end: UNFINISHED, thread: 1, name, fields: None, kind };
            nesting.begin(token, span, &mut spans);
        }
        assert!(nesting.is_empty());
        spans.sort_by_key(|span| &names[span.name]);
        let text = |span: &Span| format!("{}{}-{}", &names[span.name], span.start, span.end);
        spans.iter().map(text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn spans_end_in_any_order() {
        assert_eq!(play("abcBAC"), "a0-4 b1-3 c2-5");
    }

    #[test]
    fn a_step_that_ends_inside_its_own_spans_ends_with_them() {
        assert_eq!(play("sabStBAT"), "a1-6 b2-5 s0-6 t6-7");
        assert_eq!(play("saSA"), "a1-3 s0-3");
    }

    #[test]
    fn a_span_that_goes_on_over_many_steps_moves_none() {
        assert_eq!(play("saStTuUA"), "a1-7 s0-2 t3-4 u5-6");
        assert_eq!(play("saStbBAT"), "a1-6 b4-5 s0-2 t3-7");
        assert_eq!(play("asStAT"), "a0-4 s1-2 t3-5");
    }
}
