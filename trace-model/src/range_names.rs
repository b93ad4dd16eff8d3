//! What PyTorch's `emit_nvtx` and XLA pack into the names of their NVTX ranges.

use serde_json::{Map, Value};

use crate::SpanKind;

/// The field that a backward node shares with the last forward operator before it that has it.
pub const SEQUENCE_NUMBER: &str = "Sequence number";
/// Recorded sequence numbers wrap here, so that fields repeat and a tape stays small.
pub const SEQUENCE_LIMIT: u64 = 1 << 16;

/// A range's name, taken apart.
#[derive(Debug, PartialEq)]
pub struct RangeName<'a> {
    pub kind: SpanKind,
    pub name: &'a str,
    pub fields: Map<String, Value>,
    pub is_from_pytorch: bool,
}

impl<'a> RangeName<'a> {
    /// `None` for an ordinary name.
    #[inline]
    pub fn split(text: &'a str) -> Option<Self> {
        match text.as_bytes().last()? {
            b'#' => Self::of_xla(text),
            b'0'..=b'9' | b']' if text.as_bytes().contains(&b'=') => Self::of_pytorch(text),
            _ => None,
        }
    }

    /// Such as `aten::mm, seq = 1, op_id = 6, sizes = [[8, 2], [2, 8]], input_op_ids = [(1,0)]`.
    /// The ids never repeat and say nothing that the tree does not, so they are left out.
    fn of_pytorch(text: &'a str) -> Option<Self> {
        let take = |text: &'a str, key| match text.rsplit_once(key) {
            Some((before, value)) => (before, Some(value)),
            None => (text, None),
        };
        let (text, _) = take(text, ", input_op_ids = ");
        let (text, sizes) = take(text, ", sizes = ");
        let (text, id) = take(text, ", op_id = ");
        let (name, sequence) = take(text, ", seq = ");
        id?.parse::<u64>().ok()?;
        let mut fields = Map::new();
        if let Some(sequence) = sequence {
            let number = sequence.parse::<u64>().ok()? % SEQUENCE_LIMIT;
            fields.insert(SEQUENCE_NUMBER.into(), number.into());
        }
        if let Some(sizes) = sizes {
            fields.insert("Input Dims".into(), serde_json::from_str(sizes).unwrap_or(sizes.into()));
        }
        Some(RangeName { kind: SpanKind::Operator, name, fields, is_from_pytorch: true })
    }

    /// Such as `XlaModule:#hlo_module=jit_step,program_id=3#` or `Thunk:#name=dot,hlo_op=fusion.1#`.
    fn of_xla(text: &'a str) -> Option<Self> {
        let (label, list) = text.strip_suffix('#')?.split_once(":#")?;
        let (kind, name_key) = match label {
            "Thunk" => (SpanKind::Operator, "hlo_op="),
            "XlaModule" => (SpanKind::UserDefined, "hlo_module="),
            _ => return None,
        };
        // A value can hold commas and equals signs, but only inside brackets.
        let mut depth = 0;
        let items: Vec<&str> = (list.split(|character| {
            depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
            character == ',' && depth == 0
        }))
        .collect();
        let name = items.iter().find_map(|item| item.strip_prefix(name_key))?;
        let pairs = items.iter().filter_map(|item| item.split_once('='));
        Some(RangeName {
            kind,
            name,
            fields: pairs.map(|(k, v)| (k.into(), v.into())).collect(),
            is_from_pytorch: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn split(text: &str) -> Value {
        RangeName::split(text).map_or(Value::Null, |it| json!([it.kind, it.name, it.fields]))
    }

    #[test]
    fn emit_nvtx_gives_the_operator_its_number_and_shapes() {
        let full =
            "aten::addmm, seq = 65537, op_id = 6, sizes = [[8], [4, 8]], input_op_ids = [(1,0)]";
        let fields = json!({"Sequence number": 1, "Input Dims": [[8], [4, 8]]});
        assert_eq!(split(full), json!(["Operator", "aten::addmm", fields]));
        assert_eq!(split("a, b, op_id = 7"), json!(["Operator", "a, b", {}]));
    }

    #[test]
    fn xla_gives_the_module_and_the_operator() {
        let module = json!({"hlo_module": "jit_f", "program_id": "3"});
        assert_eq!(
            split("XlaModule:#hlo_module=jit_f,program_id=3#"),
            json!(["UserDefined", "jit_f", module])
        );
        let operator = json!({"name": "dot[a=(1,),b=2]", "hlo_op": "fusion.1"});
        assert_eq!(
            split("Thunk:#name=dot[a=(1,),b=2],hlo_op=fusion.1#"),
            json!(["Operator", "fusion.1", operator])
        );
    }

    #[test]
    fn other_names_stay_whole() {
        for name in
            ["", "#", "step 1", "attention, seq = 512", "x, op_id = [1]", "Thunk:##", "a:#b=c#"]
        {
            assert_eq!(split(name), Value::Null, "{name}");
        }
    }
}
