//! Collectives, with waiting told apart from transfer.

use super::Answer;
use super::grouped::{Grouped, Query, gb_per_s, times};
use crate::analysis::collectives::{Collectives, bus_factor};
use crate::analysis::distribution::{Distribution, Precision};
use crate::analysis::scene::Needs;
use crate::analysis::standing::{groups, standings};
use crate::analysis::tally::{Merge, Part, Tally, merging};
use crate::analysis::verdict::sentences;
use crate::analysis::{By, Refusal};
use crate::cells;

merging! {
    pub struct Comms {
        pub times: Distribution,
        /// Of those that other ranks have too.
        pub matched: u64,
        pub waiting_ns: u64,
        pub transfer_ns: u64,
        /// Of those whose size is known.
        pub bytes: u64,
        pub bus_bytes: u64,
        pub sized_ns: u64,
    }
}

pub fn comms(query: &Query) -> Result<Answer, Refusal> {
    let mut digests = query.read(|scan| {
        let mut collectives = Collectives::new(scan.source.info());
        scan.run(Needs::Steps, |scene| collectives.window(scene)).map(|()| collectives)
    })?;
    digests.warn(|process| process.found.warning());
    let groups = groups(&digests, |collectives| collectives);
    let mut tally = Tally::<Comms>::new(&query.by);
    for group in &groups {
        let ranks = group.kind.group_size.unwrap_or(group.members.len() as u32);
        let factor = bus_factor(&query.job.labels.text(group.kind.operation), ranks);
        for member in &group.members {
            for (index, collective) in member.series.kept.iter().enumerate() {
                let part = |by| match by {
                    By::Rank => Part::Process(member.seat.0),
                    By::Device => Part::Number(member.seat.1.into()),
                    By::Step => collective.step.map(u64::from).into(),
                    By::Group => group.kind.group.into(),
                    By::Size => (collective.bytes > 0).then_some(collective.bytes).into(),
                    _ => Part::Name(group.kind.operation),
                };
                let Some(row) = tally.row(&query.job, part) else { continue };
                row.times.add(collective.length, Precision::Exact);
                let meeting = group.meeting(member, index);
                let transfer_ns = meeting.map_or(collective.length, |it| it.transfer_ns);
                if meeting.is_some() {
                    row.matched += 1;
                    row.waiting_ns.merge(collective.length - transfer_ns);
                    row.transfer_ns.merge(transfer_ns);
                }
                if collective.bytes > 0 {
                    row.bytes.merge(collective.bytes);
                    row.bus_bytes.merge((collective.bytes as f64 * factor) as u64);
                    row.sized_ns.merge(transfer_ns);
                }
            }
        }
    }
    query.job.check_rows()?;
    let notes = sentences(&digests, &standings(&groups));
    let grouped = Grouped { tally, digests: digests.split().1 };
    let whole_ns = grouped.sum(|row| row.times.total);
    let columns = "total_ns share count waiting_ns? transfer_ns? bytes? gb_per_s? bus_gb_per_s? matched? \
                   mean_ns? median_ns? p99_ns? max_ns? min_ns? stddev_ns?";
    let mut answer = grouped.answer(query, columns, |_, row| {
        let [waiting, transfer] =
            [row.waiting_ns, row.transfer_ns].map(|time| (row.matched > 0).then_some(time));
        let [plain, bus] = [row.bytes, row.bus_bytes].map(|bytes| gb_per_s(bytes, row.sized_ns));
        let mut cells = times(row.times, whole_ns);
        cells.splice(
            3..3,
            cells![
                waiting,
                transfer,
                (row.bytes > 0).then_some(row.bytes),
                plain,
                bus,
                row.matched
            ],
        );
        cells
    });
    answer.notes.extend(notes);
    Ok(answer)
}
