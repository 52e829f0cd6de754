//! The parts of the page, and its tables.

use tintype_runtime::profiling::{PipelineProfile, Profile};

use super::html::{escaped, printable};
use super::listing::{Stage, code_listing, loop_listing, mark, named_first};
use crate::driver::variants::Variant;
use crate::ir::{Diagnosed, Module};
use crate::lower;

pub fn page(name: &str, sections: &str) -> String {
    let (name, style, script) = (escaped(name), include_str!("page.css"), include_str!("page.js"));
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>{name} · tintype</title>\n<style>\n{style}</style>\n{sections}<script>\n{script}</script>\n</html>\n"
    )
}

/// One variant. `measured` is a profile, and this pipeline's part of it.
pub fn section(
    variant: &Variant<'_>,
    module: &Module,
    call: &lower::Query,
    measured: Option<(&Profile, &PipelineProfile)>,
) -> Diagnosed<String> {
    let loops = lower::summarise(&variant.program, &variant.signature, &variant.steps, call)?;
    let stage = |stage: &crate::ir::Stage| {
        let share = measured.and_then(|(_, own)| {
            own.stages.iter().find(|each| each.name == printable(&stage.name)).map(|each| own.percent(each.time))
        });
        Stage::new(&stage.name, share)
    };
    let stages: Vec<Stage> = variant.program.stages.iter().map(stage).collect();

    let (name, target, backend) = (escaped(&module.name), variant.target.machine(), variant.target.backend());
    let summary = measured.map(|(_, own)| format!(" · {}", own.summary())).unwrap_or_default();
    let mut html =
        format!("<main>\n<header><h1>{name}</h1>{target} · back end: {backend}{summary}</header>\n<aside>\n");
    if let Some(note) = crate::driver::objects::division_of_work(module) {
        html += &panel("Machine code", "note", &format!("<p>{}</p>\n", escaped(&note)));
    }
    if !module.warnings.is_empty() {
        let each = module.warnings.iter().map(|warning| format!("<p>{}</p>\n", escaped(&warning.to_string())));
        html += &panel("Warnings", "warnings", &each.collect::<String>());
    }
    if let Some((profile, own)) = measured {
        let tables = [own.stage_table(), own.kernel_table(), profile.copy_table()];
        html += &panel("Profile", "profile", &tables.map(|rows| table(&rows, &stages)).concat());
    }
    html += &panel("Loop nest", "listing", &loop_listing(&loops, &stages));
    html += "</aside>\n";
    html += &panel("Lowered code", "listing", &code_listing(&with_checks_apart(&module.to_string()), &stages));
    Ok(html + "</main>\n")
}

/// Puts what comes before the first stage under a comment, which starts folded: it often fills the first screens.
fn with_checks_apart(code: &str) -> String {
    let mut lines: Vec<String> = code.lines().map(String::from).collect();
    let is_outermost = |line: &String| line.strip_prefix("  ").is_some_and(|rest| !rest.starts_with([' ', '}']));
    let mut entry = lines.iter().take_while(|line| !line.starts_with('}'));
    let Some(work) = entry.position(|line| line.trim_start().starts_with("// compute ")) else {
        return code.into();
    };
    let end = lines[..=work].iter().rposition(is_outermost).unwrap_or(1);
    lines[1..end].iter_mut().for_each(|line| line.insert_str(0, "  "));
    lines.insert(1, "  // checks and set-up".into());
    lines.join("\n")
}

fn panel(title: &str, class: &str, body: &str) -> String {
    format!("<section class={class}><h2>{title}</h2><div>\n{body}</div></section>\n")
}

/// The first row has the headings, and the first column names a stage or one of its loops.
fn table(rows: &[Vec<String>], stages: &[Stage]) -> String {
    let Some((headings, rows)) = rows.split_first().filter(|(_, rows)| !rows.is_empty()) else { return String::new() };
    let mut html = String::from("<table>\n<tr>");
    html.extend(headings.iter().map(|heading| format!("<th>{heading}")));
    for row in rows {
        let stage = named_first(&row[0], stages);
        html += &format!("\n<tr{}>", stage.map(|stage| mark(stage) + " tabindex=0").unwrap_or_default());
        html.extend(row.iter().map(|cell| escaped(cell)).zip(headings).map(|(cell, heading)| match &**heading {
            "share" => format!("<td class=bar style=\"--share:{cell}\">{cell}"),
            _ => format!("<td>{cell}"),
        }));
    }
    html + "\n</table>\n"
}
