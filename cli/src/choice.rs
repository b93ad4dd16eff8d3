//! The arguments that say which events `export` and `sql` take.

use anyhow::Result;
use inspect::export::Choice;
use regex_lite::Regex;

use crate::input::Part;
use crate::scope::step_pattern;
use crate::terminal::Progress;

#[derive(clap::Args)]
pub struct ChoiceArgs {
    /// Leave each process on its own clock, and do not line them up by their collectives
    #[arg(long)]
    no_align: bool,
    #[command(flatten)]
    part: Part,
    /// Take the spans whose names match as the steps
    #[arg(long, value_name = "REGEX", value_parser = step_pattern)]
    step: Option<Regex>,
}

impl ChoiceArgs {
    pub fn choice(self, progress: &Progress) -> Result<Choice> {
        let ChoiceArgs { no_align, part, step } = self;
        let (offsets, progress) = (part.offsets()?, progress.events.clone());
        Ok(Choice {
            offsets,
            steps: part.steps,
            step,
            ranks: part.ranks,
            aligns: !no_align,
            progress,
        })
    }
}
