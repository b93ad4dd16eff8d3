//! NVIDIA's headers, as text and through bindgen.

use std::fs;

use anyhow::{Context, Result, anyhow};
use bindgen::callbacks::{EnumVariantCustomBehavior, EnumVariantValue, ParseCallbacks};
use bindgen::{Builder, EnumVariation, RustEdition, RustTarget};
use xtask::cuda::Release;
use xtask::downloads;

/// The text of one of CUPTI's headers.
pub fn read(release: Release, header: &str) -> Result<String> {
    let path = downloads::toolkit(release)?.include_folders[0].join(header);
    fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))
}

/// The items of the newest release that match `pattern`, with their enums' values.
pub fn constants(pattern: &str) -> Result<String> {
    let builder = builder(Release::NEWEST)?
        .allowlist_item(pattern)
        .clang_macro_fallback()
        .parse_callbacks(Box::new(KeepVariants(|name| !name.ends_with("FORCE_INT"))));
    Ok(builder.generate()?.to_string())
}

/// The structs `names`, with enums as bare integer types.
pub fn layouts(release: Release, names: &[String]) -> Result<String> {
    let builder = builder(release)?
        .allowlist_type(names.join("|"))
        .parse_callbacks(Box::new(KeepVariants(|_| false)));
    // The opaque union's alignment of one says nothing, and rustc refuses it in a packed struct.
    Ok(builder.generate()?.to_string().replace("#[repr(align(1))]\n", ""))
}

fn builder(release: Release) -> Result<Builder> {
    let folders = downloads::toolkit(release)?.include_folders;
    Ok(bindgen::builder()
        .header(folders[0].join("cupti_activity.h").to_string_lossy())
        .clang_args(folders.iter().map(|folder| format!("-I{}", folder.display())))
        .rust_target(RustTarget::stable(85, 0).map_err(|error| anyhow!("{error}"))?)
        .rust_edition(RustEdition::Edition2024)
        .use_core()
        .disable_header_comment()
        .generate_comments(false)
        .layout_tests(false)
        .derive_debug(false)
        .default_enum_style(EnumVariation::Consts)
        .prepend_enum_name(false)
        // Nothing reads these, and spelling them out would triple the output.
        .opaque_type(
            ".*(Kernel|CUlaunch).*__bindgen_ty_1|CUaccessPolicyWindow_st|CUlaunchAttribute_st",
        ))
}

#[derive(Debug)]
struct KeepVariants(fn(&str) -> bool);

impl ParseCallbacks for KeepVariants {
    fn enum_variant_behavior(
        &self,
        _enum_name: Option<&str>,
        variant: &str,
        _value: EnumVariantValue,
    ) -> Option<EnumVariantCustomBehavior> {
        (!self.0(variant)).then_some(EnumVariantCustomBehavior::Hide)
    }
}
