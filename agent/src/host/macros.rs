/// Begins a span, which lasts until the [`SpanGuard`](crate::SpanGuard) is dropped.
///
/// It takes an optional [`kind`](crate::SpanKind), a name, and any fields. The name is a literal,
/// which is fastest, or any string. A field's value is anything that is `serde::Serialize`. While
/// nothing records, this is one load, and neither the name nor the fields are evaluated.
///
/// ```
/// use kerntape::{SpanKind, span};
///
/// let profiler = kerntape::Profiler::builder().start()?;
/// {
///     let _forward = span!(kind: Forward, "forward");
///     for layer in 0..2 {
///         let _layer = span!(format!("layer {layer}"), shape = [64, 128], "is fused" = true);
///     }
/// }
/// let trace = profiler.stop()?;
/// let layer = trace.span("layer 1").unwrap();
/// assert_eq!(layer.parent().unwrap().kind(), SpanKind::Forward);
/// assert_eq!(layer.field("shape").unwrap()[1], 128);
/// # Ok::<(), kerntape::Error>(())
/// ```
#[macro_export]
macro_rules! span {
    (kind: $kind:expr, $name:literal $(,)?) => {{
        static SITE: $crate::Site = $crate::Site::new($name);
        $crate::SpanGuard::begin_at($crate::__kind!($kind), &SITE)
    }};
    (kind: $kind:expr, $name:expr $(, $key:tt = $value:expr)* $(,)?) => {
        if $crate::is_recording() {
            $crate::SpanGuard::begin(
                $crate::__kind!($kind),
                ::core::convert::AsRef::<str>::as_ref(&$name),
                $crate::Fields::new()$(.with($crate::__key!($key), &$value))*,
            )
        } else {
            <$crate::SpanGuard as ::core::default::Default>::default()
        }
    };
    ($($rest:tt)+) => {
        $crate::span!(kind: UserDefined, $($rest)+)
    };
}

/// Records that something happened now. It takes a name and fields, as [`span!`] does.
///
/// ```
/// let profiler = kerntape::Profiler::builder().start()?;
/// kerntape::mark!("checkpoint saved", path = "model.bin");
/// let trace = profiler.stop()?;
/// assert_eq!(trace.marks().next().unwrap().field("path").unwrap(), "model.bin");
/// # Ok::<(), kerntape::Error>(())
/// ```
#[macro_export]
macro_rules! mark {
    ($($rest:tt)+) => {
        ::core::mem::drop($crate::span!(kind: Mark, $($rest)+))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __kind {
    ($kind:expr) => {{
        #[allow(unused_imports)]
        use $crate::SpanKind::*;
        $kind
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __key {
    ($key:ident) => {
        ::core::stringify!($key)
    };
    ($key:expr) => {
        $key
    };
}
