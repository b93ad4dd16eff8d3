//! The buffers that CUPTI holds.

use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub struct Loan {
    /// They count up.
    pub number: u64,
    /// `None` once the buffer is on its way to the pipeline.
    pub address: Option<usize>,
    pub size: usize,
    /// None of its records was made before this.
    since_ns: u64,
}

#[derive(Default)]
pub struct Loans {
    /// Oldest first.
    open: VecDeque<Loan>,
    next_number: u64,
    bytes: usize,
    /// When the last flush that has ended began.
    pub flushed_ns: u64,
}

impl Loans {
    pub fn lend(&mut self, address: usize, size: usize) {
        let (number, since_ns) = (self.next_number, self.flushed_ns);
        self.open.push_back(Loan { number, address: Some(address), size, since_ns });
        self.next_number += 1;
        self.bytes += size;
    }

    /// The loan of a buffer that has come back, which stays open until [`Self::close`].
    pub fn settle(&mut self, address: usize) -> Option<Loan> {
        let loan = self.open.iter_mut().find(|loan| loan.address == Some(address))?;
        loan.address = None;
        Some(*loan)
    }

    pub fn close(&mut self, number: u64) {
        let closed = self.position(number).and_then(|position| self.open.remove(position));
        self.bytes -= closed.map_or(0, |loan| loan.size);
    }

    /// Returns their bytes.
    pub fn close_all(&mut self) -> usize {
        self.open.clear();
        std::mem::take(&mut self.bytes)
    }

    pub fn get(&self, number: u64) -> Option<&Loan> {
        self.open.get(self.position(number)?)
    }

    fn position(&self, number: u64) -> Option<usize> {
        self.open.binary_search_by_key(&number, |loan| loan.number).ok()
    }

    /// Oldest first.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.open.iter().map(|loan| loan.number)
    }

    /// How many have been made. Each so far has a lower number.
    pub fn made(&self) -> u64 {
        self.next_number
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Every record that was made before this time has come back.
    pub fn whole_until_ns(&self) -> u64 {
        self.open.front().map_or(self.flushed_ns, |oldest| oldest.since_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_open_loan_bounds_what_is_whole() {
        let mut loans = Loans::default();
        for (time, address) in [(10, 0x100), (20, 0x200)] {
            loans.flushed_ns = time;
            loans.lend(address, 8);
        }
        loans.flushed_ns = 30;
        assert!(loans.settle(0x300).is_none());
        let first = loans.settle(0x100).unwrap().number;
        // The pipeline can hand a buffer on before its loan is closed.
        loans.lend(0x100, 8);
        assert_eq!((loans.whole_until_ns(), loans.bytes()), (10, 24));
        loans.close(first);
        assert_eq!((loans.whole_until_ns(), loans.bytes()), (20, 16));
        assert_eq!(loans.settle(0x100).unwrap().number, 2);
    }
}
