//! Line charts as inline SVG.

use super::html::{Escaped, Page, css};

pub(super) struct Line {
    pub name: String,
    pub colour: [u8; 3],
    pub points: Vec<(f64, f64)>,
}

/// The plot's size, and the room to its left, above and below it, in SVG units.
const PLOT: (f64, f64) = (400.0, 250.0);
const MARGIN: (f64, f64, f64) = (48.0, 10.0, 42.0);
const TICKS: u32 = 5;

/// The least of 1, 2.5 and 5 times a power of ten that is not below `value`.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.max(1e-3).log10().floor());
    [1.0, 1.5, 2.5, 5.0].into_iter().map(|step| step * power).find(|end| *end >= value).unwrap_or(10.0 * power)
}

fn polyline(line: &Line, x_end: f64, (width, height): (f64, f64)) -> String {
    let point = |(x, y): &(f64, f64)| format!("{:.1},{:.1} ", (x / x_end).min(1.0) * width, (1.0 - y) * height);
    format!(
        "<polyline stroke=\"{}\" points=\"{}\"/>",
        css(line.colour),
        line.points.iter().map(point).collect::<String>()
    )
}

/// A chart whose x runs from 0 to at least `x_end`, and whose y runs from 0 to 1.
pub(super) fn chart(page: &mut Page, title: &str, [x_name, y_name]: [&str; 2], x_end: f64, lines: &[Line]) {
    let ((width, height), (left, top, bottom), x_end) = (PLOT, MARGIN, round_up(x_end));
    page.markup(format_args!(
        "<figure><figcaption>{title}</figcaption><svg role=\"img\" aria-label=\"{title}\" viewBox=\"{} {} {} {}\">",
        -left,
        -top,
        left + width + 20.0,
        top + height + bottom,
        title = Escaped(title),
    ));
    for share in (0..=TICKS).map(|tick| f64::from(tick) / f64::from(TICKS)) {
        let (x, y, value) = (share * width, (1.0 - share) * height, (share * x_end * 1e6).round() / 1e6);
        page.markup(format_args!(
            "<path d=\"M{x:.1} 0V{height}M0 {y:.1}H{width}\"/><text x=\"{x:.1}\" y=\"{}\">{value}</text><text x=\"-16\" y=\"{:.1}\">{share}</text>",
            height + 16.0,
            y + 4.0,
        ));
    }
    page.markup(format_args!(
        "<text x=\"{}\" y=\"{}\">{}</text><text transform=\"translate(-36 {}) rotate(-90)\">{}</text>",
        width / 2.0,
        height + 34.0,
        Escaped(x_name),
        height / 2.0,
        Escaped(y_name),
    ));
    lines.iter().for_each(|line| page.markup(polyline(line, x_end, PLOT)));
    page.markup("</svg>");
    page.legend(lines.iter().filter(|line| !line.name.is_empty()).map(|line| (&*line.name, line.colour)));
    page.markup("</figure>");
}

/// A small chart from 0 to 1 each way, with no axes.
pub(super) fn thumbnail(page: &mut Page, title: &str, lines: &[Line]) {
    let lines: String = lines.iter().map(|line| polyline(line, 1.0, (120.0, 70.0))).collect();
    page.markup(format_args!(
        "<figure><svg role=\"img\" aria-label=\"{title}\" viewBox=\"-2 -2 124 74\"><path d=\"M0 0H120V70H0Z\"/>{lines}</svg>\
         <figcaption>{title}</figcaption></figure>",
        title = Escaped(title),
    ));
}
