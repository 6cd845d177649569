//! `report.html`, and names that must stay text.

use std::process::Command;

use crate::support::*;

const NAMES: [&str; 4] = ["=1+1", "</script><b>", "<img src=x onerror=alert(1)>", "a,\"b\""];

/// Chooses the second sensor, and writes what the page then holds into its title.
const PROBE: &str = r##"<script>
const count = (selector) => document.querySelectorAll(selector).length;
const before = document.querySelector("#trace svg").innerHTML, select = document.querySelector("#sensor");
select.selectedIndex = select.selectedIndex === 1 ? 0 : 1;
select.dispatchEvent(new Event("change"));
document.title = JSON.stringify({
  names: [...select.options].map((option) => option.text),
  redrawn: before !== document.querySelector("#trace svg").innerHTML,
  charts: count("section svg"), nodes: count("#network circle"), maps: count("canvas"), bold: count("b"), images: count("img"),
  unnumbered: /NaN|undefined/.test(document.querySelector("main").innerHTML),
});
</script>"##;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.save("named.csv", &series(flow(), &NAMES));
    desk.ok(&format!("train --series named.csv {ASTGCN} --epochs 2 --out run"));
    desk
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    let desk = desk();
    let forecasts = cells(&desk.ok("predict run --series named.csv --attention attention.csv").out);
    let written: Vec<&str> = forecasts[..4].iter().map(|row| row[1].as_str()).collect();
    assert_eq!(written, ["'=1+1", NAMES[1], NAMES[2], NAMES[3]]);
    assert!(cells(&desk.text("attention.csv")).iter().flatten().all(|cell| !cell.starts_with('=')));
}

#[test]
fn the_page_is_whole_in_itself_and_can_be_written_again() {
    let desk = desk();
    let page = desk.text("run/report.html");
    assert!(!page.contains(NAMES[1]) && !page.contains(" src=\"") && !page.contains("href="));
    std::fs::remove_file(desk.path("run/report.html")).unwrap();
    assert_says(&desk.ok("report run").out, "report.html");
    assert!(desk.text("run/report.html") == page);
}

#[test]
fn a_browser_draws_every_chart_and_keeps_names_as_text() {
    let is_installed =
        |name: &&str| Command::new(name).arg("--version").output().is_ok_and(|output| output.status.success());
    let Some(browser) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(is_installed) else {
        return eprintln!("The report was not opened: install Chromium to test it in a browser.");
    };
    let desk = desk();
    desk.write("probed.html", desk.text("run/report.html").replace("</body>", &format!("{PROBE}</body>")));
    let mut command = Command::new(browser);
    command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]);
    command.arg(format!("--user-data-dir={}", desk.path("profile").display())).arg(desk.path("probed.html"));
    let page = Printed::from(&command.output().unwrap()).out;

    let found =
        page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).expect("the page has a title").0;
    let found = found.replace("&lt;", "<").replace("&gt;", ">");
    let expected = serde_json::json!({
        "names": NAMES, "redrawn": true, "charts": 6, "nodes": 4, "maps": 4, "bold": 4, "images": 0, "unnumbered": false,
    });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), expected);
}
