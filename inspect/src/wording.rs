//! Figures and names as people read them.

/// Three or four digits and a unit, such as `1.25 ms`. Seconds are the largest unit.
pub fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

/// In powers of 1,000, as bandwidths are.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

fn scaled(amount: u64, units: &[&str]) -> String {
    // What would be rounded to 1000.0 takes the next unit.
    let power =
        amount.saturating_add(amount / 19_999).max(1).ilog(1000).min(units.len() as u32 - 1);
    let figure = amount as f64 / 1000_u64.pow(power) as f64;
    let decimals = if power == 0 { 0 } else { 1 + usize::from(figure < 9.995) };
    format!("{figure:.decimals$} {}", units[power as usize])
}

/// From 0 to 1. A share of nothing is 0.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

pub fn percent(part: u64, whole: u64) -> String {
    percentage(share(part, whole))
}

pub fn percentage(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Such as `1 kernel` or `2 kernels`.
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A demangled name without its return type, template arguments and parameters.
pub fn function_name(name: &str) -> String {
    let name = declarator(name);
    let end = name.find(['<', '(']).unwrap_or(name.len());
    name[..end].to_owned()
}

/// From the function's own name on, without the suffix of an AMD kernel's descriptor.
fn declarator(name: &str) -> String {
    let name = without_unnamed_scopes(name.strip_suffix(" [clone .kd]").unwrap_or(name));
    let (mut angles, mut rounds, mut start) = (0_usize, 0_usize, 0);
    for (at, letter) in name.char_indices() {
        match letter {
            '(' if angles + rounds == 0 => break,
            '(' => rounds += 1,
            ')' => rounds = rounds.saturating_sub(1),
            // In parentheses they may be comparisons.
            '<' if rounds == 0 => angles += 1,
            '>' if rounds == 0 => angles = angles.saturating_sub(1),
            ' ' if angles + rounds == 0 => start = at + 1,
            _ => {}
        }
    }
    let is_template = name[start..].contains('<') || name.starts_with("void ");
    if is_template { name[start..].to_owned() } else { name }
}

pub(crate) fn without_unnamed_scopes(name: &str) -> String {
    name.replace("(anonymous namespace)::", "").replace("<unnamed>::", "")
}

/// At most `width` characters. A C++ name loses its parameters and scopes first, then the template
/// arguments that say least. What is still too long loses its middle.
pub fn short_name(name: &str, width: usize) -> String {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.to_owned();
    }
    let mut short = declarator(name);
    let function = function_name(&short);
    let is_cpp = short.ends_with([')', '>']) && !function.contains([' ', '/', '#']);
    if is_cpp && !function.is_empty() {
        let words = telling_words(&short);
        let arguments = |keep: fn(&str) -> bool| {
            let kept: Vec<_> = words.iter().skip(1).copied().filter(|word| keep(word)).collect();
            if kept.is_empty() { String::new() } else { format!("<{}>", kept.join(", ")) }
        };
        let bare = function.rsplit("::").next().unwrap_or(&function);
        let forms = [
            function.clone() + &arguments(|_| true),
            bare.to_owned() + &arguments(|_| true),
            bare.to_owned() + &arguments(|word| word.len() > 5),
        ];
        short = forms.iter().find(|form| fits(form)).unwrap_or(&forms[2]).clone();
    }
    without_middle(&short, width)
}

/// The unqualified names and numbers outside any parentheses, each once.
fn telling_words(name: &str) -> Vec<&str> {
    const BOILERPLATE: &[&str] = &[
        "void",
        "const",
        "operator",
        "lambda",
        "unsigned",
        "char",
        "array",
        "Array",
        "gpu_kernel_impl",
        "gpu_kernel_impl_nocast",
        "TrivialOffsetCalculator",
        "OffsetCalculator",
    ];
    const MOST: usize = 40;
    let (mut words, mut depth, mut offset) = (Vec::new(), 0_usize, 0);
    for piece in name.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        let word =
            piece.trim_end_matches(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let is_scope = name[offset + word.len()..].starts_with("::");
        let numbers_a_lambda = name[..offset].ends_with('#');
        let tells = !(word.is_empty() || is_scope || numbers_a_lambda);
        let is_new = !words.contains(&word) && (words.is_empty() || !BOILERPLATE.contains(&word));
        if depth == 0 && tells && is_new && words.len() < MOST {
            words.push(word);
        }
        depth =
            (depth + usize::from(piece.ends_with('('))).saturating_sub(piece.ends_with(')').into());
        offset += piece.len();
    }
    words
}

fn without_middle(text: &str, width: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(3);
    let (head, tail) = (&letters[..room - room / 3], &letters[letters.len() - room / 3..]);
    head.iter().chain(&['.'; 3]).chain(tail).take(width).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_take_the_largest_unit_that_fits() {
        let worded = [0, 999, 1760, 660_551_005, 7_200_000_000_000].map(duration);
        assert_eq!(worded, ["0 ns", "999 ns", "1.76 us", "660.6 ms", "7200.0 s"]);
        assert_eq!([9_999_000, 999_960_000].map(duration), ["10.0 ms", "1.00 s"]);
        assert_eq!([12, 26_550_272].map(bytes), ["12 B", "26.6 MB"]);
    }

    #[test]
    fn a_function_name_has_no_arguments() {
        let name = "void at::(anonymous namespace)::fill<4, f<(char)1> >(int, a<b>*)";
        assert_eq!(function_name(name), "at::fill");
        let name = "std::enable_if<(((8)>(0)))&&c<int>::ok, void>::type vllm::norm<int, 8>(int*) [clone .kd]";
        assert_eq!(
            (function_name(name), short_name(name, 30)),
            ("vllm::norm".into(), "vllm::norm<int, 8>".into())
        );
    }

    #[test]
    fn a_short_name_keeps_what_tells_kernels_apart() {
        let name = "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<\
                    at::native::direct_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda()#3}::\
                    operator()() const::{lambda(float)#1}> >(int, at::Tensor)";
        let short = |width| short_name(name, width);
        assert_eq!(short(70), "at::native::elementwise_kernel<128, 2, direct_copy_kernel_cuda>");
        assert_eq!(short(45), "elementwise_kernel<direct_copy_kernel_cuda>");
        assert_eq!(short(18), "elementwis...cuda>");
        assert_eq!(short(400), name);
        assert_eq!(short_name("Memcpy HtoD (Pageable -> Device)", 24), "Memcpy HtoD (P...Device)");
    }
}
