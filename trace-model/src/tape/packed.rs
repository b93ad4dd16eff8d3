//! A batch of events in the tape's columns, in memory and uncompressed.

use super::columns::ColumnWriter;
use super::{Error, rows};
use crate::{Dictionary, Events};

/// About a fifth of the size of its [`Events`], whose ids it keeps.
pub struct Packed(Box<[u8]>);

impl Packed {
    pub fn unpack(&self, dictionary: &Dictionary) -> Result<Events, Error> {
        rows::read(&self.0, dictionary, usize::MAX)
    }
}

/// Holds the memory that packing works in.
#[derive(Default)]
pub struct Packer(ColumnWriter);

impl Packer {
    /// Also gives the events' latest end, or 0 if there are none.
    pub fn pack(&mut self, events: &Events) -> Result<(Packed, u64), Error> {
        self.0.clear();
        let times = rows::write(events, &mut rows::SameIds, |_| (), &mut self.0)?;
        Ok((Packed(self.0.bytes[..].into()), times.map_or(0, |(_, latest)| latest)))
    }
}
