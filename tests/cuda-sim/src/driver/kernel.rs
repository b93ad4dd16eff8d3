//! Modules, their kernels, and launches.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::gpu::{Handle, Work};
use super::memory::Effect;
use super::{Call, Outcome};
use crate::constants::*;
use crate::ffi::{Out, Text};
use crate::record::{Activity, Kernel, Name, Place};

/// A module's PTX.
pub struct Module(String);

#[derive(Clone, Copy)]
pub struct Function {
    name: Name,
    registers: u16,
    static_shared: u32,
    max_dynamic_shared: u32,
    spins: bool,
    faults: bool,
}

/// The array of pointers to a launch's arguments.
type Arguments = *const *const u64;

driver_calls! {
    fn cuModuleLoadData(call, module: Out<Handle>, image: Text) {
        module.set(call.load(image.get()?.to_bytes())?)
    }

    fn cuModuleLoadDataEx(
        call, module: Out<Handle>, image: Text, _count: u32, _options: usize, _values: usize,
    ) {
        module.set(call.load(image.get()?.to_bytes())?)
    }

    fn cuModuleLoad(call, module: Out<Handle>, path: Text) {
        let image = fs::read(OsStr::from_bytes(path.get()?.to_bytes()));
        module.set(call.load(&image.or(Err(CUDA_ERROR_FILE_NOT_FOUND))?)?)
    }

    fn cuModuleUnload(call, module: Handle) {
        call.gpu()?.modules.remove(module)
    }

    fn cuModuleGetFunction(call, function: Out<Handle>, module: Handle, name: Text) {
        let name = name.get()?.to_string_lossy();
        let mut gpu = call.gpu()?;
        let body = gpu.modules.get(module)?.entry(&name).ok_or(CUDA_ERROR_NOT_FOUND)?;
        let static_shared = static_shared_bytes(body);
        let device = gpu.current_context()?.device;
        let max_dynamic_shared = gpu.device(device)?.shared_per_block.saturating_sub(static_shared);
        function.set(gpu.functions.add(Function {
            name: Name::new(&*name),
            // Made up, but not the same for all kernels.
            registers: 16 + 8 * (name.len() % 6) as u16,
            static_shared,
            max_dynamic_shared,
            spins: name.contains("spin"),
            faults: name.contains("illegal_address"),
        }))
    }

    fn cuFuncSetAttribute(call, function: Handle, which: CUfunction_attribute, value: u32)
    as "cudaFuncSetAttribute" {
        let mut gpu = call.gpu()?;
        let device = gpu.current_context()?.device;
        let limit = gpu.device(device)?.shared_per_block_opt_in;
        let function = gpu.functions.get(function)?;
        if which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES {
            if value.saturating_add(function.static_shared) > limit {
                return Err(CUDA_ERROR_INVALID_VALUE);
            }
            function.max_dynamic_shared = value;
        }
        Ok(())
    }

    fn cuFuncGetAttribute(call, value: Out<u32>, which: CUfunction_attribute, function: Handle) {
        let function = *call.gpu()?.functions.get(function)?;
        value.set(match which {
            CU_FUNC_ATTRIBUTE_NUM_REGS => function.registers.into(),
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.static_shared,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared,
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            _ => 0,
        })
    }

    fn cuLaunchKernel(
        call, function: Handle,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u32, stream: Handle, arguments: Arguments, _extra: usize,
    ) as "cudaLaunchKernel" {
        let shape = [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]];
        call.launch(function, shape, dynamic_shared, stream, arguments)
    }

    fn cuLaunchKernelEx(
        call, config: Option<&CUlaunchConfig>, function: Handle, arguments: Arguments, _extra: usize,
    ) as "cudaLaunchKernelExC" {
        let config = config.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let shape = [
            [config.gridDimX, config.gridDimY, config.gridDimZ],
            [config.blockDimX, config.blockDimY, config.blockDimZ],
        ];
        call.launch(function, shape, config.sharedMemBytes, config.hStream.addr(), arguments)
    }
}

impl Call {
    fn load(&self, image: &[u8]) -> Outcome<Handle> {
        let mut gpu = self.gpu()?;
        gpu.current_context()?;
        Ok(gpu.modules.add(Module(String::from_utf8_lossy(image).into_owned())))
    }

    fn launch(
        &self,
        function: Handle,
        [grid, block]: [[u32; 3]; 2],
        dynamic_shared: u32,
        stream: Handle,
        arguments: Arguments,
    ) -> Outcome {
        let function = *self.gpu()?.functions.get(function)?;
        let Function { name, registers, static_shared, .. } = function;
        let threads = block.into_iter().fold(1, u32::saturating_mul);
        if grid.contains(&0)
            || !(1..=1024).contains(&threads)
            || dynamic_shared > function.max_dynamic_shared
            || (function.spins && arguments.is_null())
        {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let duration_ns = if function.spins {
            // SAFETY: by the simulator's rule, a spinning kernel's first parameter is a u64.
            unsafe { arguments.read().read_unaligned() }
        } else {
            // Up to half as long again, so that a mixed-up duration shows.
            let base = self.process.config.kernel_ns;
            base + u64::from(self.correlation) * 7919 % (base / 2 + 1)
        };
        let place = Place::default();
        let kernel = Kernel { place, name, grid, block, registers, static_shared, dynamic_shared };
        let effect = if function.faults { Effect::Fault } else { Effect::None };
        let work = Work { activity: Activity::Kernel(kernel), duration_ns, effect };
        self.submit(stream, &[work], 0).map(drop)
    }
}

impl Module {
    /// The text of the kernel `name`. An image that is not PTX has every kernel.
    fn entry(&self, name: &str) -> Option<&str> {
        if !self.0.contains(".entry") {
            return Some("");
        }
        self.0.split(".entry").skip(1).find_map(|entry| {
            let body = entry.trim_start().strip_prefix(name)?;
            body.starts_with(|next: char| next == '(' || next.is_whitespace()).then_some(body)
        })
    }
}

/// Sums declarations such as `.shared .align 4 .b8 partial[1024];`.
fn static_shared_bytes(body: &str) -> u32 {
    let declarations = body.lines().filter(|line| line.trim_start().starts_with(".shared"));
    let size = |line: &str| line.split(['[', ']']).nth(1)?.parse::<u32>().ok();
    declarations.filter_map(size).sum()
}
