//! The start of every report: its conclusion, and then how it was made.

use super::super::findings::{Conclusion, Findings, Source};
use super::super::gate::Verdict;
use super::html::{Escaped, Page};

/// `scope` says how much was scored.
pub(super) fn open(title: &str, findings: &dyn Findings, verdict: Option<&Verdict>, scope: &str) -> Page {
    let (mut page, Conclusion { headline, sentences, classes }) = (Page::new(title), findings.conclusion());
    let say = |page: &mut Page, tag: &str, text: &str| page.markup(format_args!("<{tag}>{}</{tag}>", Escaped(text)));
    if let Some(verdict) = verdict {
        page.group(if verdict.passed { "conclusion passes" } else { "conclusion fails" }, |page| {
            say(page, "h2", verdict.headline());
            page.table(&verdict.table());
        });
    }
    page.group("conclusion", |page| {
        say(page, "h2", &headline);
        sentences.iter().for_each(|sentence| say(page, "p", sentence));
        classes.iter().for_each(|table| page.table(table));
    });
    page.notes(findings.notes());

    page.section("How it was made", "Settings that are not listed have the defaults of this version.");
    let mut facts = Vec::new();
    for Source { role, title, provenance } in findings.sources() {
        facts.push((role, title));
        facts.extend(provenance.sha256.iter().map(|(file, hash)| ("", format!("SHA-256 {hash} of {file}"))));
        let settings: Vec<_> = provenance.settings.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        facts.extend((!settings.is_empty()).then(|| ("", settings.join(", "))));
    }
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    facts.push(("Data", scope.into()));
    facts.extend(shlex::try_join(words.iter().map(String::as_str)).map(|command| ("Command", command)));
    facts.extend(std::env::current_dir().map(|folder| ("Run in", folder.display().to_string())));
    facts.push(("Version", concat!("trt_detector ", env!("CARGO_PKG_VERSION")).into()));
    page.facts(&facts);
    page
}
