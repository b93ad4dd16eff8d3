//! The network, and one step of gradient descent on it.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaFunction, CudaSlice, CudaStream, CudaView, LaunchConfig, PushKernelArg};

use crate::Random;

pub const BATCH: usize = 256;
pub const INPUTS: usize = 2;
const HIDDEN: usize = 64;
const LEARNING_RATE: f32 = 0.1;

/// Launches a kernel of kernels.cu with at least `$threads` threads.
macro_rules! launch {
    ($gpu:expr, $kernel:ident, $threads:expr, $($argument:expr),+) => {{
        let config = LaunchConfig::for_num_elems($threads as u32);
        // SAFETY: each use passes the parameters that kernels.cu declares, of the sizes it states.
        unsafe { $gpu.stream.launch_builder(&$gpu.$kernel)$(.arg($argument))+.launch(config) }?;
    }};
}

struct Kernels {
    stream: Arc<CudaStream>,
    linear: CudaFunction,
    linear_input_grad: CudaFunction,
    linear_weight_grad: CudaFunction,
    relu: CudaFunction,
    relu_grad: CudaFunction,
    squared_error: CudaFunction,
    sgd: CudaFunction,
}

pub struct Model {
    gpu: Kernels,
    hidden: Layer,
    output: Layer,
    losses: CudaSlice<f32>,
}

impl Model {
    pub fn new(stream: &Arc<CudaStream>, random: &mut Random) -> Result<Self> {
        let module = stream.context().load_module(include_str!("kernels.ptx").into())?;
        let gpu = Kernels {
            stream: stream.clone(),
            linear: module.load_function("linear")?,
            linear_input_grad: module.load_function("linear_input_grad")?,
            linear_weight_grad: module.load_function("linear_weight_grad")?,
            relu: module.load_function("relu")?,
            relu_grad: module.load_function("relu_grad")?,
            squared_error: module.load_function("squared_error")?,
            sgd: module.load_function("sgd")?,
        };
        Ok(Self {
            gpu,
            hidden: Layer::new(stream, INPUTS, HIDDEN, random)?,
            output: Layer::new(stream, HIDDEN, 1, random)?,
            losses: stream.alloc_zeros(BATCH)?,
        })
    }

    pub fn step(&mut self, inputs: &CudaView<f32>, targets: &CudaView<f32>) -> Result<()> {
        let Self { gpu, hidden, output, losses } = self;
        let (rows, units) = (BATCH as i32, hidden.y.len() as i32);

        hidden.forward(gpu, inputs)?;
        launch!(gpu, relu, units, &mut hidden.y, &units);
        output.forward(gpu, &hidden.y.as_view())?;
        launch!(gpu, squared_error, rows, &output.y, targets, losses, &mut output.y_grad, &rows);

        output.backward(gpu, &mut hidden.y_grad)?;
        launch!(gpu, relu_grad, units, &hidden.y, &mut hidden.y_grad, &units);
        output.update(gpu, &hidden.y.as_view())?;
        hidden.update(gpu, inputs)
    }

    /// The last step's mean squared error. This waits for the GPU.
    pub fn loss(&self) -> Result<f32> {
        let losses = self.gpu.stream.clone_dtoh(&self.losses)?;
        self.gpu.stream.synchronize()?;
        Ok(losses.iter().sum::<f32>() / BATCH as f32)
    }
}

/// A linear layer, with its results `y` for one batch.
struct Layer {
    /// Rows, inputs and outputs.
    shape: [i32; 3],
    weights: CudaSlice<f32>,
    weight_grad: CudaSlice<f32>,
    y: CudaSlice<f32>,
    y_grad: CudaSlice<f32>,
}

impl Layer {
    fn new(
        stream: &Arc<CudaStream>,
        inputs: usize,
        outputs: usize,
        random: &mut Random,
    ) -> Result<Self> {
        let scale = (inputs as f32).sqrt().recip();
        let weights: Vec<f32> =
            (0..(inputs + 1) * outputs).map(|_| scale * random.uniform()).collect();
        Ok(Self {
            shape: [BATCH, inputs, outputs].map(|size| size as i32),
            weights: stream.clone_htod(&weights)?,
            weight_grad: stream.alloc_zeros(weights.len())?,
            y: stream.alloc_zeros(BATCH * outputs)?,
            y_grad: stream.alloc_zeros(BATCH * outputs)?,
        })
    }

    fn forward(&mut self, gpu: &Kernels, x: &CudaView<f32>) -> Result<()> {
        let [rows, inputs, outputs] = &self.shape;
        launch!(gpu, linear, self.y.len(), x, &self.weights, &mut self.y, rows, inputs, outputs);
        Ok(())
    }

    fn backward(&self, gpu: &Kernels, x_grad: &mut CudaSlice<f32>) -> Result<()> {
        let Self { shape: [rows, inputs, outputs], weights, y_grad, .. } = self;
        let count = x_grad.len();
        launch!(gpu, linear_input_grad, count, y_grad, weights, x_grad, rows, inputs, outputs);
        Ok(())
    }

    fn update(&mut self, gpu: &Kernels, x: &CudaView<f32>) -> Result<()> {
        let [rows, inputs, outputs] = &self.shape;
        let (count, grad) = (self.weights.len() as i32, &mut self.weight_grad);
        gpu.stream.memset_zeros(grad)?;
        launch!(gpu, linear_weight_grad, count, x, &self.y_grad, &mut *grad, rows, inputs, outputs);
        launch!(gpu, sgd, count, &mut self.weights, &*grad, &LEARNING_RATE, &count);
        Ok(())
    }
}
