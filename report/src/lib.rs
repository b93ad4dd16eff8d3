//! The pages of `kerntape report` and `kerntape view`.

use serde::Serialize;

/// The files share one scope.
const SCRIPT: &str = concat!(
    include_str!("../page/text.js"),
    include_str!("../page/chart.js"),
    include_str!("../page/slices.js"),
    include_str!("../page/figures.js"),
    include_str!("../page/table.js"),
    include_str!("../page/main.js"),
);

/// One file that holds its data, its script and plotly.js. `report` is an `inspect::report::Report`.
pub fn html(report: &impl Serialize) -> serde_json::Result<String> {
    Ok(format!(
        include_str!("../page/page.html"),
        style = include_str!("../page/style.css"),
        data = for_script(report)?,
        plotly = include_str!(concat!(env!("OUT_DIR"), "/plotly.html")),
        script = SCRIPT,
    ))
}

/// Hands the file `trace`, beside it, to Perfetto's UI. `settings` has that one's address as `ui`,
/// and a `title`.
pub fn viewer(settings: &impl Serialize) -> serde_json::Result<String> {
    Ok(include_str!("../page/viewer.html").replace("SETTINGS", &for_script(settings)?))
}

/// With no `<`, no name can end the script element.
fn for_script(data: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string(data)?.replace('<', "\\u003c"))
}
