//! What the page of `kerntape report` shows. docs/pictures.md describes it.
//!
//! Every list has a limit, and all text from a trace goes through [`Texts`], so the size is bounded
//! however long the run.

mod course;
mod devices;
mod flame;
mod headline;
mod heat_map;
mod listing;
mod memory;
mod slices;
mod step_chart;
mod texts;
mod timeline;

use serde::Serialize;

use self::course::Course;
use self::headline::{Fact, Findings};
use self::listing::Listing;
use self::slices::{Kind, Row};
use self::texts::{Text, Texts};
use crate::analysis::{Input, Job, Refusal, Scope};
use crate::diff::Diff;
use crate::stats::Subject;
use crate::summary::Summary;
use crate::{Inputs, Recording};

const MOST_WARNINGS: usize = 20;

/// It serialises as the page's script reads it.
#[derive(Serialize)]
pub struct Report {
    title: Text,
    facts: Vec<Fact>,
    #[serde(rename = "warnings")]
    shown_warnings: Vec<Text>,
    #[serde(flatten)]
    body: Body,
    kinds: [Kind; Kind::ALL.len()],
    texts: Texts,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "about", rename_all = "lowercase")]
enum Body {
    Run {
        findings: Vec<Findings>,
        steps: step_chart::StepChart,
        devices: Vec<devices::Split>,
        heat_map: Option<Box<heat_map::HeatMap>>,
        tables: Vec<Listing>,
        memory: memory::Curves,
        flame: Vec<Row>,
        timelines: Vec<timeline::Timeline>,
    },
    Diff {
        per_step: bool,
        steps: step_chart::StepChart,
        tables: Vec<Listing>,
    },
}

impl Report {
    pub fn of_run(title: &str, inputs: &Inputs, scope: &Scope) -> Result<Report, Refusal> {
        let recordings = &inputs.processes[..];
        let job = Job::new(scope);
        // The run is read several times, and one reading stands for all on the progress line.
        let uncounted = Scope { progress: Default::default(), ..scope.clone() };
        let ((summary, course), tables) = rayon::join(
            || {
                let summary = || Summary::within(Input::open(recordings), &uncounted);
                rayon::join(summary, || Course::read(&job, recordings))
            },
            || tables(recordings, &uncounted),
        );
        let (summary, course, tables) = (summary?, course?, tables?);

        // What comes first is surest of room for its names.
        let mut texts = Texts::default();
        let title = texts.sentence(title);
        let warnings = [&inputs.warnings[..], &summary.warnings].concat();
        let shown_warnings = shown(&warnings, &mut texts);
        let facts = headline::of_run(&summary, &mut texts);
        let timed = course.timed_steps();
        let body = Body::Run {
            findings: headline::findings(&summary, &mut texts),
            steps: step_chart::by_kind(&course, &timed, &job, &mut texts),
            devices: devices::splits(&summary),
            heat_map: heat_map::of(&course, &timed).map(Box::new),
            memory: memory::curves(&course, &job, &mut texts),
            tables: tables.into_iter().map(|it| Listing::of_stats(it, &mut texts)).collect(),
            flame: flame::rows(&course, &job, &mut texts),
            timelines: timeline::of(&course, &timed, &job, &mut texts)?,
        };
        Ok(Report { title, facts, shown_warnings, body, kinds: Kind::ALL, texts, warnings })
    }

    /// `diff` is of `runs`, the earlier first.
    pub fn of_diff(
        title: &str,
        diff: &Diff,
        runs: [&Inputs; 2],
        scope: &Scope,
    ) -> Result<Report, Refusal> {
        let job = Job::new(scope);
        let [before, after] = runs.map(|run| || Course::read(&job, &run.processes));
        let (before, after) = rayon::join(before, after);

        let mut texts = Texts::default();
        let title = texts.sentence(title);
        let warnings = diff.warnings.clone();
        let shown_warnings = shown(&warnings, &mut texts);
        let facts = headline::of_diff(diff, &mut texts);
        let body = Body::Diff {
            per_step: diff.per_step,
            steps: step_chart::side_by_side([&before?, &after?], &diff.notes, &mut texts),
            tables: Listing::of_diff(&diff.table, &mut texts),
        };
        Ok(Report { title, facts, shown_warnings, body, kinds: Kind::ALL, texts, warnings })
    }
}

fn shown(warnings: &[String], texts: &mut Texts) -> Vec<Text> {
    let more = warnings.len().checked_sub(MOST_WARNINGS).filter(|&more| more > 0);
    let more = more.map(|more| format!("and {more} more"));
    warnings.iter().take(MOST_WARNINGS).chain(&more).map(|it| texts.sentence(it)).collect()
}

/// Kernels and operators, or ranges in a run that has no operators.
fn tables(recordings: &[Recording], scope: &Scope) -> Result<Vec<listing::Stats>, Refusal> {
    let read = |subject| {
        let known = Subject::named(subject).expect("there is such a table");
        let answer = known.answer(Input::open(recordings), scope, &[])?;
        Ok::<_, Refusal>((!answer.table.rows.is_empty()).then_some(listing::Stats(subject, answer)))
    };
    let spans = || read("ops")?.map_or_else(|| read("ranges"), |operators| Ok(Some(operators)));
    let (kernels, spans) = rayon::join(|| read("kernels"), spans);
    Ok(kernels?.into_iter().chain(spans?).collect())
}
