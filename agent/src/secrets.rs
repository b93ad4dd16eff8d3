//! Masks what looks like a secret in a command line. People share traces, so doubt means masking.

use regex_lite::Regex;

const SECRET_WORD: &str = "(?:key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|auth\
                           |authorization|signature)(?:[-_]id)?";

pub fn mask(arguments: &[String]) -> Vec<String> {
    let patterns = [
        // `--api-key=VALUE`, `token: VALUE`, `?signature=VALUE`: the rest of the argument.
        format!(r#"(?i)({SECRET_WORD}["']?\s*[=:])[^\x00]+"#),
        // `--api-key VALUE`, as two arguments or inside one.
        format!(r"(?i)((?:^|[\s\x00])-[\w.-]*{SECRET_WORD}[\s\x00])(?:[^-\x00]|-[^-\x00])[^\x00]*"),
        // `scheme://user:password@host`
        r"(://)[^/\s\x00]+@".to_owned(),
        // The tokens of well-known services, wherever they stand.
        r"()\b(?:hf_[A-Za-z0-9]{20}|(?:sk-|gh[a-z]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)[\w-]{16})[\w.-]*"
            .to_owned(),
    ];
    let masked = patterns.iter().fold(arguments.join("\0"), |line, pattern| {
        let pattern = Regex::new(pattern).expect("the patterns are tested");
        pattern.replace_all(&line, "${1}***").into_owned()
    });
    masked.split('\0').take(arguments.len()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    fn mask(line: &str) -> String {
        super::mask(&line.split('|').map(str::to_owned).collect::<Vec<_>>()).join("|")
    }

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        for (line, masked) in [
            ("t.py|--hf-token|a b|--lr|1", "t.py|--hf-token|***|--lr|1"),
            ("t.py|--wandb_api_key=abc|x", "t.py|--wandb_api_key=***|x"),
            ("t.py|--password|-abc|--apiKey|d", "t.py|--password|***|--apiKey|***"),
            ("env|AWS_ACCESS_KEY_ID=abc", "env|AWS_ACCESS_KEY_ID=***"),
            (r#"t.py|{"secret": "abc"}"#, r#"t.py|{"secret":***"#),
            ("sh|-c|run --token abc", "sh|-c|run --token ***"),
            ("t.py|s3://me:p@ss@host/a", "t.py|s3://***host/a"),
            ("t.py|hf_abcdefghijklmnopqrstuvwxyz", "t.py|***"),
        ] {
            assert_eq!(mask(line), masked);
        }
    }

    #[test]
    fn ordinary_arguments_stay() {
        let line =
            "t.py|--tokenizer|gpt2|--max-tokens=9|--use-auth-token|--lr|1|hf_model_folder||é";
        assert_eq!(mask(line), line);
    }
}
