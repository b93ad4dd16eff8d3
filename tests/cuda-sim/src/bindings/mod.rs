//! Each release's own record layouts, and the constants that they share.

pub mod constants;
mod v11_8;
mod v12_1;
mod v12_4;
mod v12_8;
mod v13_0;
mod v13_5;

use crate::layout::Layout;

/// The layout of `release`, which is written as in `CUDA_VERSION`.
#[inline]
pub fn layout(release: u32) -> &'static Layout {
    match release {
        11080 => &v11_8::LAYOUT,
        12010 => &v12_1::LAYOUT,
        12040 => &v12_4::LAYOUT,
        12080 => &v12_8::LAYOUT,
        13000 => &v13_0::LAYOUT,
        13050 => &v13_5::LAYOUT,
        _ => panic!("there are no bindings for CUDA {release}"),
    }
}
