use std::borrow::Cow;
use std::fmt;

/// Back-references let a short symbol stand for an exponentially long name.
const LONGEST_NAME: usize = 64 << 10;

/// The C++ name behind a mangled symbol. Anything else comes back as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // Without the prefix a kernel called `f` would be read as the type `float`.
    if !name.starts_with("_Z") {
        return name.into();
    }
    // CUTLASS nests templates deeper than the library's default limits.
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(256);
    let printing = cpp_demangle::DemangleOptions::default().recursion_limit(512);
    let mut text = BoundedText(String::new());
    match cpp_demangle::Symbol::new_with_options(name, &parsing) {
        Ok(symbol) if symbol.structured_demangle(&mut text, &printing).is_ok() => text.0.into(),
        _ => name.into(),
    }
}

struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn mangled_names_are_spelled_out() {
        assert_eq!(demangle("_Z5saxpyifPKfPf"), "saxpy(int, float, float const*, float*)");
        assert_eq!(demangle("_ZN2nn4reluILi4EEEvPf"), "void nn::relu<4>(float*)");
    }

    #[test]
    fn other_names_are_left_alone() {
        for name in ["f", "i", "triton_poi_fused_0", "_Z", "_Zebra", ""] {
            assert_eq!(demangle(name), name);
        }
    }

    #[test]
    fn a_name_that_doubles_at_every_step_stays_mangled() {
        let mut name = "_Z1f1aIiiE".to_owned();
        for earlier in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars() {
            name += &format!("S_IS{earlier}_S{earlier}_E");
        }
        assert!(demangle(&name[..40]).len() > 100);
        assert_eq!(demangle(&name), name);
    }
}
