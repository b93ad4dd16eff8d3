//! Real traces, replayed as CUPTI records through the preloaded agent.

use std::collections::BTreeMap;

use kerntape_tests::corpus;
use serde_json::Value;

/// A process's figures, with its devices' added up.
fn figures(process: &Value, keys: impl Iterator<Item = String>) -> BTreeMap<String, u64> {
    let devices = process["devices"].as_array().into_iter().flatten();
    let figure = |key: &str| {
        let of_devices = || devices.clone().map(|device| device[key].as_u64().unwrap()).sum();
        process[key].as_u64().unwrap_or_else(of_devices)
    };
    keys.map(|key| (key.clone(), figure(&key))).collect()
}

#[test]
#[ignore = "full: needs the public traces"]
fn corpus_traces_come_out_with_their_exact_figures() {
    let traces = corpus::nvidia_traces();
    assert!(traces.len() >= 19, "{} traces", traces.len());
    for (name, expected) in traces {
        let outcome = corpus::replay(&name, "").succeed();
        let json = outcome.files(".json").remove(0);
        let of_json = outcome.kerntape(&format!("summary --json {}", json.display()));
        let of_json: Value = serde_json::from_str(&of_json).unwrap();
        for process in [&outcome.summary()[0], &of_json["processes"][0]] {
            assert_eq!(figures(process, expected.keys().cloned()), expected, "{name}");
            assert_eq!(process["lost_records"], 0, "{name}");
            assert_eq!(process["complete"], true, "{name}");
        }
    }
}
