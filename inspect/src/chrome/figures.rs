//! The values that differ between events which are otherwise the same.

use trace_model::UNFINISHED;

use super::class::Class;
use super::json::{Event, Fault};
use super::value::Value;

/// The file's base time may come last. Until then times are offset by this, as `ts` can be negative.
pub(super) const TIME_ZERO: u64 = 1 << 62;

/// Args that only tie events together, as the trees do.
const SERIAL_NUMBERS: [&str; 9] = [
    "External id",
    "Ev Idx",
    "Record function id",
    "Sequence number",
    "Python id",
    "Python parent id",
    "external id",
    "external ts",
    "flow",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Figure {
    Time,
    Length,
    /// Of an async event.
    Id,
    Correlation,
    CudaEvent,
    Bandwidth,
    Address,
    Increase,
    Allocated,
    Reserved,
    PeakAllocated,
    PeakReserved,
    /// With its position in [`SERIAL_NUMBERS`].
    Serial(u8),
}

impl Figure {
    fn of_arg(class: Class, event: &Event, key: &[u8]) -> Option<Figure> {
        Some(match (class, key) {
            (Class::Call(_) | Class::Device(_), b"correlation" | b"correlation id") => {
                Figure::Correlation
            }
            (Class::OtherSpan(_), b"correlation_id") if event.cat.is_null() => Figure::Correlation,
            (Class::Device(_), b"wait_on_cuda_event_id") => Figure::CudaEvent,
            (Class::Device(_), b"memory bandwidth (GB/s)") => Figure::Bandwidth,
            (Class::Memory, b"Addr" | b"addr") => Figure::Address,
            (Class::Memory, b"Bytes" | b"increase_bytes") => Figure::Increase,
            (Class::Memory, b"Total Allocated" | b"current_allocated") => Figure::Allocated,
            (Class::Memory, b"Total Reserved" | b"current_reserved") => Figure::Reserved,
            (Class::Memory, b"Peak Allocated" | b"peak_allocated") => Figure::PeakAllocated,
            (Class::Memory, b"Peak Reserved" | b"peak_reserved") => Figure::PeakReserved,
            (Class::Counter, _) => return None,
            _ => Figure::Serial(SERIAL_NUMBERS.iter().position(|n| n.as_bytes() == key)? as u8),
        })
    }
}

/// In the order of the text.
#[derive(Default)]
pub(super) struct Figures<'a>(pub Vec<(Figure, Value<'a>)>);

impl<'a> Figures<'a> {
    /// Takes them out of the event, so that what is made of the rest cannot depend on them.
    pub fn take_from(&mut self, event: &mut Event<'a>, class: Class) {
        self.0.clear();
        self.0.extend([(Figure::Time, &mut event.ts), (Figure::Length, &mut event.dur)].map(take));
        if class != Class::Counter {
            self.0.push(take((Figure::Id, &mut event.id)));
        }
        let mut args = std::mem::take(&mut event.args);
        args.retain(|&(key, value)| {
            let figure = Figure::of_arg(class, event, key).filter(|_| !value.is_null());
            figure.map(|figure| self.0.push((figure, value))).is_none()
        });
        event.args = args;
        self.0.retain(|(_, value)| !value.is_null());
        self.0.sort_unstable_by_key(|(_, value)| value.0.as_ptr());
    }

    #[inline]
    pub fn get(&self, figure: Figure) -> Value<'a> {
        self.0.iter().find(|(own, _)| *own == figure).map_or(Value::default(), |&(_, value)| value)
    }

    /// 0 if it is missing. Signed and wider numbers wrap, as they do in CUPTI.
    #[inline]
    pub fn number(&self, figure: Figure) -> u64 {
        self.get(figure).integer().unwrap_or(0) as u64
    }

    /// In one order, whatever the file's.
    pub fn serial_numbers(&self) -> impl Iterator<Item = (&'static str, Value<'a>)> {
        let values = (0..).map(|position| self.get(Figure::Serial(position)));
        SERIAL_NUMBERS.into_iter().zip(values).filter(|(_, value)| !value.is_null())
    }

    #[inline]
    pub fn start(&self) -> Result<Option<u64>, Fault> {
        let value = self.get(Figure::Time);
        let Some(time) = nanoseconds("ts", value)? else { return Ok(None) };
        match u64::try_from(time + i128::from(TIME_ZERO)) {
            Ok(time) if time != UNFINISHED => Ok(Some(time)),
            _ => Err(no_time("ts", value)),
        }
    }

    /// Writers mark a slice that they did not see end by a length of -1, an absurd one, or none.
    /// Any other negative length is kept, to be pointed out.
    #[inline]
    pub fn end(&self, start: u64) -> Result<u64, Fault> {
        let length = nanoseconds("dur", self.get(Figure::Length))?.filter(|&ns| ns != -1000);
        let end = length.and_then(|length| u64::try_from(i128::from(start) + length).ok());
        Ok(end.unwrap_or(UNFINISHED))
    }
}

fn take<'a>((figure, value): (Figure, &mut Value<'a>)) -> (Figure, Value<'a>) {
    (figure, std::mem::take(value))
}

#[inline]
fn nanoseconds(key: &str, value: Value) -> Result<Option<i128>, Fault> {
    match value.nanoseconds() {
        None if !value.is_null() && !value.is_not_finite() => Err(no_time(key, value)),
        found => Ok(found),
    }
}

#[cold]
fn no_time(key: &str, value: Value) -> Fault {
    let text = value.text();
    Fault::malformed(0, format!("the event's `{key}`, {text:.40}, is no time in microseconds"))
}
