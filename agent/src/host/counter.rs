//! The CPU's counter, which spans are stamped with. Its rate is never needed, so nothing calibrates it.

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub struct Counter {
    /// Whether it ticks evenly in every power state. If not, the system's clock stands in.
    is_steady: bool,
}

impl Counter {
    pub fn new() -> Counter {
        let is_steady = cfg_select! {
            target_arch = "x86_64" => {{
                use std::arch::x86_64::__cpuid;
                const POWER_LEAF: u32 = 0x8000_0007;
                const INVARIANT_TSC: u32 = 1 << 8;
                __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & INVARIANT_TSC != 0
            }}
            _ => { cfg!(target_arch = "aarch64") }
        };
        Counter { is_steady }
    }

    #[inline(always)]
    pub fn read(self) -> u64 {
        if !self.is_steady {
            return system_ticks();
        }
        cfg_select! {
            // SAFETY: every x86-64 processor has the instruction.
            target_arch = "x86_64" => unsafe { std::arch::x86_64::_rdtsc() },
            target_arch = "aarch64" => {{
                let ticks;
                // SAFETY: Linux lets every process read this register.
                unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks) };
                ticks
            }}
            _ => system_ticks(),
        }
    }
}

#[cold]
fn system_ticks() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
