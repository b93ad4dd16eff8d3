//! The functions that queries get beside SQLite's own.

use regex_lite::Regex;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::{Connection, Error, Result};

use crate::wording::short_name;

pub(super) fn add_to(database: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    database.create_scalar_function("regexp", 2, flags, |call| {
        let pattern = call.get_or_create_aux(0, |pattern| {
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Regex::new(pattern.as_str()?)?)
        })?;
        Ok(call.get::<Option<String>>(1)?.map(|text| pattern.is_match(&text)))
    })?;
    database.create_scalar_function("short_name", 2, flags, |call| {
        let width = call.get::<u32>(1)? as usize;
        Ok(call.get::<Option<String>>(0)?.map(|name| short_name(&name, width)))
    })?;
    database.create_aggregate_function("median", 1, flags, Percentile)?;
    database.create_aggregate_function("percentile", 2, flags, Percentile)
}

/// It interpolates between neighbours, as SQLite's extension of that name does.
struct Percentile;

impl Aggregate<(Vec<f64>, f64), Option<f64>> for Percentile {
    fn init(&self, call: &mut Context) -> Result<(Vec<f64>, f64)> {
        let percent = if call.len() == 2 { call.get(1)? } else { 50.0 };
        match (0.0..=100.0).contains(&percent) {
            true => Ok((Vec::new(), percent)),
            false => Err(Error::UserFunctionError("a percentile is from 0 to 100".into())),
        }
    }

    fn step(&self, call: &mut Context, (values, _): &mut (Vec<f64>, f64)) -> Result<()> {
        call.get::<Option<f64>>(0).map(|value| values.extend(value))
    }

    fn finalize(&self, _: &mut Context, state: Option<(Vec<f64>, f64)>) -> Result<Option<f64>> {
        Ok(state.filter(|(values, _)| !values.is_empty()).map(|(mut values, percent)| {
            values.sort_unstable_by(f64::total_cmp);
            let place = percent / 100.0 * (values.len() - 1) as f64;
            let (below, above) = (values[place as usize], values[place.ceil() as usize]);
            below + (above - below) * place.fract()
        }))
    }
}
