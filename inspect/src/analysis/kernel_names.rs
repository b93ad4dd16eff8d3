//! Tells communication kernels from the rest.

use regex_lite::Regex;

use crate::wording::function_name;

/// Each must begin a word of the function's name: `small_reduce` is no all-reduce.
const COMMUNICATION: &[&str] = &[
    // The libraries' own kernels.
    "[nr]ccl|msccl|nvshmem|rocshmem|deep_ep",
    // PyTorch's symmetric memory.
    "multimem_|symmetric_memory|symm_mem",
    // Custom all-reduce, as in vLLM, SGLang, FlashInfer and TensorRT-LLM.
    "all_?reduce|(one|two)_?shot_?all_?reduce|cross_device_reduce|quick_?reduce",
];

#[derive(Clone, Debug)]
pub struct KernelNames {
    built_in: Regex,
    more: Vec<Regex>,
}

impl KernelNames {
    /// A kernel whose whole demangled name has a match of one of `more` communicates too.
    pub fn new(more: Vec<Regex>) -> KernelNames {
        let pattern = format!("(?i)(^|[^a-z])({})", COMMUNICATION.join("|"));
        let built_in = Regex::new(&pattern).expect("the built-in pattern is valid");
        KernelNames { built_in, more }
    }

    /// Takes a demangled name.
    pub(crate) fn communicates(&self, name: &str) -> bool {
        // torch.compile names a kernel after the operators around it, collectives included.
        let is_fused = name.starts_with("triton_");
        !is_fused && self.built_in.is_match(&function_name(name))
            || self.more.iter().any(|pattern| pattern.is_match(name))
    }
}

impl Default for KernelNames {
    fn default() -> Self {
        KernelNames::new(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_libraries_communicate() {
        for name in [
            "ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*, unsigned long, ncclWork*)",
            "_Z22ncclDevKernel_SendRecvPv",
            "void rcclGenericKernel<2, false>(ncclDevKernelArgsStorage<4096ul>)",
            "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
            "void two_shot_all_reduce_kernel<float, 16>(float**)",
            "void vllm::cross_device_reduce_1stage<__half, 2>(vllm::RankData*)",
            "void tensorrt_llm::kernels::oneShotAllReduceKernel<__half, 8>(Params)",
            "void deep_ep::internode::dispatch<false, 4>(int4*)",
            "nvshmemi_proxy_rma_entrypoint(void*)",
        ] {
            assert!(KernelNames::default().communicates(&trace_model::demangle(name)), "{name}");
        }
    }

    #[test]
    fn names_that_only_look_like_theirs_compute() {
        for name in [
            "small_reduce_kernel",
            "funcClamp",
            "void softmax<flash::Allreduce<4> >(float*)",
            "triton_poi_fused_all_reduce_wait_tensor_0",
            "void at::native::reduce_kernel<512, 1>(ReduceOp)",
        ] {
            assert!(!KernelNames::default().communicates(&trace_model::demangle(name)), "{name}");
        }
    }
}
