//! Questions as the commands put them, with their answers as JSON.

use std::path::PathBuf;

use kerntape_inspect::analysis::{Input, Scope};
use kerntape_inspect::stats::Subject;
use kerntape_inspect::summary::{FindingKind, Summary};
use serde_json::Value;

use super::script::Script;

/// Takes a table's name, then the columns to group by.
pub fn stats(input: Input, question: &str, scope: &Scope) -> Vec<Value> {
    let mut words = question.split(' ');
    let subject = Subject::named(words.next().unwrap()).unwrap();
    let by = Vec::from_iter(
        words.map(|word| *subject.groupings.iter().find(|by| by.key() == word).unwrap()),
    );
    let table = subject.answer(input, scope, &by).unwrap().table;
    serde_json::from_value(serde_json::to_value(table).unwrap()).unwrap()
}

/// The only row whose columns have these values.
#[track_caller]
pub fn row(rows: &[Value], having: Value) -> &Value {
    let fits =
        |row: &&Value| having.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
    match Vec::from_iter(rows.iter().filter(fits))[..] {
        [row] => row,
        _ => panic!("no one row has {having} among {}", Value::from(rows)),
    }
}

pub fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

#[track_caller]
pub fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Those that people are shown.
pub fn kinds(summary: &Summary) -> Vec<FindingKind> {
    summary.findings.iter().filter(|it| !it.is_explained).map(|it| it.kind).collect()
}

pub fn corpus(path: &str) -> PathBuf {
    xtask::paths::corpus().unwrap().join(path)
}

/// Each also checks that a tape's windows give what a whole trace gives.
impl Script {
    pub fn summary(&self) -> Summary {
        let [whole, windowed] = [self.whole(), self.in_windows(23)]
            .map(|played| Summary::within(Input::open([&played]), &Scope::default()).unwrap());
        assert_eq!(serde_json::to_value(&whole).unwrap(), serde_json::to_value(windowed).unwrap());
        whole
    }

    pub fn stats(&self, question: &str) -> Vec<Value> {
        self.stats_within(question, &Scope::default())
    }

    pub fn stats_within(&self, question: &str, scope: &Scope) -> Vec<Value> {
        let [whole, windowed] = [self.whole(), self.in_windows(23)]
            .map(|it| stats(Input::open([&it]), question, scope));
        let sorted = |rows: &[Value]| {
            std::collections::BTreeSet::from_iter(rows.iter().map(Value::to_string))
        };
        assert_eq!(sorted(&whole), sorted(&windowed), "{question}");
        whole
    }
}
