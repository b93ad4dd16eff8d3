use std::process::Command;

use crate::folder::Folder;

#[test]
fn bash_completes_subcommands_and_their_options() {
    let script = Folder::new().succeed("completions bash").stdout;
    for (line, expected) in [("kerntape summ", "summary\n"), ("kerntape run --ou", "--output\n")] {
        let ask = format!(
            r#"eval "$0"; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _kerntape kerntape "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let output = Command::new("bash").args(["-c", &ask, &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    }
}
