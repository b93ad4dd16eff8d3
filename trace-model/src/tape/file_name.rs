//! A process's segments are `STEM.tape`, `STEM.1.tape`, `STEM.2.tape` and so on, and its
//! Chrome trace is `STEM.json`.

pub fn segment_name(stem: &str, segment: u32) -> String {
    match segment {
        0 => format!("{stem}.tape"),
        _ => format!("{stem}.{segment}.tape"),
    }
}

pub fn chrome_name(stem: &str) -> String {
    format!("{stem}.json")
}

/// What the Chrome trace is called until it is whole.
pub fn partial_chrome_name(stem: &str) -> String {
    format!(".{stem}.json.tmp")
}

/// Within the run's folder.
pub fn slow_step_folder(step: u64) -> String {
    format!("slow-step-{step}")
}

/// The stem and number of a segment's file name.
pub fn split_segment_name(name: &str) -> Option<(&str, u32)> {
    let numbered = name.strip_suffix(".tape")?;
    let split = numbered.rsplit_once('.').and_then(|(stem, n)| Some((stem, n.parse().ok()?)));
    Some(split.unwrap_or((numbered, 0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_back_even_with_dots_in_the_host() {
        for segment in [0, 1, 12] {
            let name = segment_name("rank1-10.0.0.7-345", segment);
            assert_eq!(split_segment_name(&name), Some(("rank1-10.0.0.7-345", segment)));
        }
        assert_eq!(split_segment_name("host-1.json"), None);
    }
}
