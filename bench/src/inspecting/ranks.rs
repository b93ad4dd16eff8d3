//! How the commands bear a job of many ranks.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{kerntape, measure, tapes};
use crate::table::{in_turns_times, need_corpus, print_row};

const EVENTS_PER_RANK: usize = 100_000;
const RANKS: [u32; 2] = [102, 1024];

pub fn run() -> Result<()> {
    need_corpus()?;
    let root = tempfile::tempdir()?;
    let folders = RANKS.map(|ranks| root.path().join(ranks.to_string()));
    for (folder, ranks) in folders.iter().zip(RANKS) {
        fs::create_dir(folder)?;
        let mut process = tapes::trace()?;
        for rank in 0..ranks {
            (process.info.rank, process.info.world_size) = (Some(rank), Some(ranks));
            tapes::repeat(&mut process, EVENTS_PER_RANK, &folder.join(format!("rank{rank}.tape")))?;
        }
    }
    for command in ["summary", "postmortem", "top"] {
        let timed = |folder: &Path, ranks: u32| {
            let run = measure(&kerntape(&format!("{command} --json"), folder)?)?;
            let found =
                serde_json::from_str::<Value>(&run.stdout)?["processes"].as_array().map(Vec::len);
            ensure!(found == Some(ranks as usize), "it found {found:?} ranks");
            Ok([run.ms / 1e3, run.mib])
        };
        let [few, few_mib, many, many_mib] = in_turns_times(3, || {
            let [[few, few_mib], [many, many_mib]] =
                [timed(&folders[0], RANKS[0])?, timed(&folders[1], RANKS[1])?];
            Ok([few, few_mib, many, many_mib])
        })?;
        let growth = many.median() / few.median();
        print_row(
            &format!("`{command}` of 1,024 ranks with 100k events each"),
            &format!("{many:.1} s, {growth:.1} times as long; {:.0} MiB", many_mib.max()),
            &format!("102 ranks: {few:.2} s; {:.0} MiB", few_mib.max()),
            "linear; under 1 GiB",
            tapes::is_linear(growth, many_mib.max()),
        );
    }
    Ok(())
}
