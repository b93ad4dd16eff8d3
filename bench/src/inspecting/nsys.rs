//! A real export of Nsight Systems, repeated in time, beside `nsys stats`.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rusqlite::Connection;
use serde_json::Value;
use xtask::{downloads, paths};

use super::{agree, kernels, measure};
use crate::table::{in_turns, need_corpus, print_row};

const EXPORT: &str = "traces/nsys-a100-cloverleaf.sqlite.gz";
const TABLES: [&str; 4] = ["KERNEL", "MEMCPY", "RUNTIME", "SYNCHRONIZATION"];

pub fn run() -> Result<()> {
    need_corpus()?;
    for copies in [50, 500] {
        let folder = tempfile::tempdir()?;
        let export = folder.path().join("report.sqlite");
        enlarge(&export, copies)?;
        let mut count = 0.0;
        let [ours, theirs] = in_turns(|| {
            let (ours, found) = kernels(&export)?;
            let mut nsys = Command::new(downloads::nsys()?);
            nsys.args(["stats", "--quiet", "--report=cuda_gpu_kern_sum", "--format=json"]);
            let theirs = measure(nsys.arg(&export))?;
            let rows: Vec<Value> = serde_json::from_str(&theirs.stdout).context("nsys's rows")?;
            let sum = |key| rows.iter().filter_map(|row| row[key].as_f64()).sum();
            agree("nsys", &[sum("Instances"), sum("Total Time (ns)")], &found)?;
            count = found[0];
            Ok([ours.ms, theirs.ms])
        })?;
        let ratio = theirs.median() / ours.median();
        print_row(
            &format!("`stats kernels` on nsys SQLite: {:.0}k kernels", count / 1e3),
            &format!("{ours:.0} ms, {ratio:.1}x"),
            &format!("`nsys stats`: {theirs:.0} ms"),
            "2x",
            ratio >= 2.0,
        );
    }
    Ok(())
}

fn enlarge(path: &Path, copies: u32) -> Result<()> {
    let mut original = flate2::read::GzDecoder::new(File::open(paths::corpus()?.join(EXPORT))?);
    std::io::copy(&mut original, &mut File::create(path)?)?;
    let database = Connection::open(path)?;
    let extent = "SELECT max(end) + 1000, max(correlationId) + 1 FROM CUPTI_ACTIVITY_KIND_RUNTIME";
    let (period, ids): (i64, i64) = database.query_row(extent, [], |row| row.try_into())?;
    for table in TABLES.map(|kind| format!("CUPTI_ACTIVITY_KIND_{kind}")) {
        let next = format!(
            "UPDATE copy SET start = start + {period}, end = end + {period},
                             correlationId = correlationId + {ids};
             INSERT INTO {table} SELECT * FROM copy;"
        );
        database.execute_batch(&format!(
            "BEGIN; CREATE TEMP TABLE copy AS SELECT * FROM {table}; {} DROP TABLE copy; COMMIT",
            next.repeat(copies as usize - 1)
        ))?;
    }
    Ok(())
}
