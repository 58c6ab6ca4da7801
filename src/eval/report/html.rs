//! A page under construction. Text gets in only through [`Escaped`], which escapes it.

use std::fmt::{self, Display, Write};

use super::super::table::Table;

/// Shows as the text that it holds, in an element or in an attribute.
pub(super) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_quoted_attribute(&self.0.replace(char::is_control, " ")))
    }
}

/// A table with more rows than this scrolls.
const ROWS_IN_VIEW: usize = 20;

pub(super) struct Page(String);

impl Page {
    /// The policy lets the page load nothing and run nothing, whatever a name in it may be.
    pub fn new(title: &str) -> Self {
        Self(format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\"><title>{title}</title>\n<style>\n{}</style></head>\n<body><h1>{title}</h1>\n",
            include_str!("style.css"),
            title = Escaped(title),
        ))
    }

    /// Adds markup in which all text has been escaped.
    pub fn markup(&mut self, markup: impl Display) {
        let _ = writeln!(self.0, "{markup}");
    }

    pub fn section(&mut self, heading: &str, explanation: &str) {
        self.markup(format_args!("<h2>{}</h2><p class=\"quiet\">{}</p>", Escaped(heading), Escaped(explanation)));
    }

    /// Adds what `content` adds, inside an element of this class.
    pub fn group(&mut self, class: &'static str, content: impl FnOnce(&mut Self)) {
        self.markup(format_args!("<div class=\"{class}\">"));
        content(self);
        self.markup("</div>");
    }

    pub fn facts(&mut self, facts: &[(&str, String)]) {
        let items = facts.iter().map(|(name, value)| format!("<dt>{}</dt><dd>{}</dd>", Escaped(name), Escaped(value)));
        self.markup(format_args!("<dl>{}</dl>", items.collect::<String>()));
    }

    pub fn notes(&mut self, notes: &[String]) {
        if !notes.is_empty() {
            let items: String = notes.iter().map(|note| format!("<li>{}</li>", Escaped(note))).collect();
            self.markup(format_args!("<ul class=\"notes\">{items}</ul>"));
        }
    }

    pub fn table(&mut self, table: &Table) {
        let row = |tag: &str, cells: &[String]| {
            let cell = |(column, text): (usize, &String)| {
                let class = if column < table.named { " class=\"name\"" } else { "" };
                format!("<{tag}{class}>{}</{tag}>", Escaped(text))
            };
            format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
        };
        let (head, body) =
            (row("th", &table.heading), table.rows.iter().map(|cells| row("td", cells)).collect::<String>());
        let (rows, is_long) = (table.rows.len(), table.rows.len() > ROWS_IN_VIEW);
        self.group(if is_long { "table long" } else { "table" }, |page| {
            page.markup(format_args!("<table><thead>{head}</thead><tbody>{body}</tbody></table>"));
        });
        if is_long {
            self.markup(format_args!("<p class=\"quiet scroll\">The table has {rows} rows, and scrolls.</p>"));
        }
    }

    /// Says what each colour stands for.
    pub fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, [u8; 3])>) {
        let entry =
            |(name, colour)| format!("<span><i style=\"background:{}\"></i>{}</span>", css(colour), Escaped(name));
        self.markup(format_args!("<p class=\"legend\">{}</p>", entries.into_iter().map(entry).collect::<String>()));
    }

    pub fn finish(mut self) -> String {
        self.markup("</body></html>");
        self.0
    }
}

pub(super) fn css([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
