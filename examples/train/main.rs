//! Trains a two-layer perceptron to multiply two numbers. One stream uploads the next batch while
//! another trains on this one.

mod model;

use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use cudarc::driver::{CudaEvent, CudaSlice, CudaStream};

use model::{BATCH, INPUTS, Model};

/// The data set's size in batches.
const BATCHES: usize = 64;
/// A batch is all its inputs, then all its targets.
const BATCH_FLOATS: usize = BATCH * (INPUTS + 1);

/// Trains a small network on the GPU, and prints its loss.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 500)]
    steps: usize,
}

fn main() -> Result<()> {
    let Args { steps } = Args::parse();
    let gpu = kerntape_examples::open_gpu(0)?;
    println!("Training on {}", gpu.name()?);
    let (compute, upload) = (gpu.new_stream()?, gpu.new_stream()?);
    let mut random = Random(1);
    let mut model = Model::new(&compute, &mut random)?;

    // SAFETY: all of it is written before any of it is read.
    let mut pinned = unsafe { gpu.alloc_pinned_with_flags::<f32>(BATCHES * BATCH_FLOATS, 0)? };
    let data = pinned.as_mut_slice()?;
    data.chunks_mut(BATCH_FLOATS).for_each(|batch| make_batch(batch, &mut random));

    let mut slots = [Slot::new(&upload)?, Slot::new(&upload)?];
    for (step, batch) in (1..=steps).zip(data.chunks(BATCH_FLOATS).cycle()) {
        let slot = &mut slots[step % 2];
        upload.wait(&slot.consumed)?;
        upload.memcpy_htod(batch, &mut slot.batch)?;
        slot.filled.record(&upload)?;

        compute.wait(&slot.filled)?;
        let (inputs, targets) = slot.batch.split_at(BATCH * INPUTS);
        model.step(&inputs, &targets)?;
        slot.consumed.record(&compute)?;

        if step == 1 || step % 100 == 0 {
            println!("step {step:4}  loss {:.6}", model.loss()?);
        }
    }
    Ok(gpu.synchronize()?)
}

/// Room for one batch on the GPU, and the events that pass it between the streams.
struct Slot {
    batch: CudaSlice<f32>,
    filled: CudaEvent,
    consumed: CudaEvent,
}

impl Slot {
    fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let event = || stream.context().new_event(None);
        Ok(Self { batch: stream.alloc_zeros(BATCH_FLOATS)?, filled: event()?, consumed: event()? })
    }
}

fn make_batch(batch: &mut [f32], random: &mut Random) {
    let (inputs, targets) = batch.split_at_mut(BATCH * INPUTS);
    inputs.fill_with(|| random.uniform());
    for (row, target) in inputs.chunks(INPUTS).zip(targets) {
        *target = row.iter().product();
    }
}

/// A fixed sequence, so that every run prints the same losses.
struct Random(u32);

impl Random {
    /// From -1 to 1.
    fn uniform(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.0.cast_signed() as f32 / i32::MAX as f32
    }
}
