//! Packs plotly.js, which comes in the `plotly` crate, to two fifths of its size.

use std::error::Error;
use std::io::Read;
use std::path::Path;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    // The crate gives script elements, of which the others are for formulas.
    let scripts = plotly::Plot::offline_js_sources();
    let (first, _) = scripts.split_once("</script>").ok_or("there is no script")?;
    let (_, library) = first.split_once('>').ok_or("the script has no tag")?;
    let notice = library.split_inclusive("*/").next().filter(|it| it.contains("plotly.js v"));
    let notice = notice.ok_or("the first script is not plotly.js")?;

    let mut packed = Vec::new();
    GzEncoder::new(library.as_bytes(), Compression::default()).read_to_end(&mut packed)?;
    let packed = BASE64_STANDARD.encode(packed);
    let element =
        format!("<!--\n{notice}\n-->\n<script id=\"plotly\" type=\"text/plain\">{packed}</script>");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("plotly.html"), element)?)
}
