//! Figures and names as people read them.

/// Three or four digits and a unit, such as `1.25 ms`. Seconds are the largest unit.
pub fn duration(nanoseconds: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us")];
    let Some((size, unit)) = units.into_iter().find(|&(size, _)| nanoseconds >= size) else {
        return format!("{nanoseconds} ns");
    };
    let figure = nanoseconds as f64 / size as f64;
    let decimals = if figure < 10.0 { 2 } else { 1 };
    format!("{figure:.decimals$} {unit}")
}

/// From 0 to 1. A share of nothing is 0.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * share(part, whole))
}

/// Such as `1 kernel` or `2 kernels`.
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A demangled name without its template arguments and parameters.
pub fn function_name(name: &str) -> String {
    let mut depth = 0usize;
    let mut outside = String::new();
    for letter in name.replace("(anonymous namespace)::", "").chars() {
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(letter),
            _ => {}
        }
    }
    outside
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_the_largest_unit_that_fits() {
        let worded = [0, 999, 1760, 660_551_005, 7_200_000_000_000].map(duration);
        assert_eq!(worded, ["0 ns", "999 ns", "1.76 us", "660.6 ms", "7200.0 s"]);
    }

    #[test]
    fn a_function_name_has_no_arguments() {
        let name = "void at::(anonymous namespace)::fill<4, f<(char)1> >(int, a<b>*)";
        assert_eq!(function_name(name), "void at::fill");
    }
}
