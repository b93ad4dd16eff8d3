//! One spelling for a kernel, whichever tool demangled it.

use crate::wording::without_unnamed_scopes;

/// The words of a C++ name outside its parameters, casts and lambdas. Any other name is kept.
pub fn canonical(name: &str) -> String {
    /// Demanglers differ in where they print these, and in whether they do.
    const UNSURE: &[&str] = &["void", "const", "operator", "unsigned", "signed", "long", "int"];
    if !name.contains(['<', '(']) {
        return name.to_owned();
    }
    let mut depth = 0_usize;
    let outside: String = (without_unnamed_scopes(name).chars())
        .map(|letter| {
            let was_inside = depth > 0;
            depth += usize::from("([{".contains(letter));
            depth = depth.saturating_sub(")]}".contains(letter).into());
            if was_inside || depth > 0 { ' ' } else { letter }
        })
        .collect();
    let words = outside.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
    let words =
        words.filter(|word| !word.is_empty() && !UNSURE.contains(word)).map(|word| match word {
            "true" => "1",
            "false" => "0",
            _ if word.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
                word.trim_end_matches(['u', 'l'])
            }
            _ => word,
        });
    Vec::from_iter(words).join(" ")
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn each_demangler_gives_one_name() {
        let spellings = [
            "void at::(anonymous namespace)::fill<4, true, 2ul, at::f(at::It&)::{lambda()#3}::operator()() const::{lambda(float)#1}>(int, at::T)",
            "void at::<unnamed>::fill<(int)4, (bool)1, (unsigned long)2, at::f(at::It &)::[lambda() (instance 3)]::operator ()() const::[lambda(float) (instance 1)]>(int, T4)",
        ];
        assert_eq!(spellings.map(canonical), ["at fill 4 1 2 at f"; 2]);
        assert_eq!(canonical("saxpy(int, float*)"), canonical("saxpy"));
        assert_ne!(canonical("void gemm<128, float>(P)"), canonical("void gemm<64, float>(P)"));
    }
}
