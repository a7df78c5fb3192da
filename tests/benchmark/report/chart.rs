//! The chart in the manual: each ratio to a peer that has a target, turned so that right is better.

use super::row::Aspect;
use super::{Row, TENTH};

const WIDTH: f64 = 960.0;
const TOP: f64 = 84.0;
const ROW_HEIGHT: f64 = 24.0;
const PEERS: f64 = 360.0;
/// Where agentsd and its peer are level, and how far a doubling moves from there.
const LEVEL: f64 = 580.0;
const DOUBLING: f64 = 32.0;
const GRID: [f64; 5] = [0.25, 1.0, 4.0, 16.0, 64.0];

/// With a ground of its own, since a page's theme need not be the system's.
const STYLE: &str = "\
text { font: 13px system-ui, 'DejaVu Sans', sans-serif; fill: #1f2328 }
.ground { fill: #fff } .quiet { fill: #59636e; font-size: 12px } .grid { stroke: #d8dee4 }
.mark { stroke: #1f2328; stroke-width: 2 } .met { fill: #2f81f7 } .missed { fill: #e16f24 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .ground { fill: #0d1117 } .quiet { fill: #9198a1 }
  .grid { stroke: #30363d } .mark { stroke: #e6edf3 }
}";

pub fn draw<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let bars = Vec::from_iter(rows.filter_map(Bar::of));
    let middle = |index: usize| TOP + ROW_HEIGHT * (index as f64 + 0.5);
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let height = bottom + 16.0;

    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">"#),
        format!("<style>\n{STYLE}\n</style>"),
        format!(r#"<rect class="ground" width="{WIDTH}" height="{height}" rx="8"/>"#),
        text("", 16.0, 28.0, "start", "How many times better than its peer agentsd is"),
        bar("met", 640.0, 656.0, 28.0),
        text("quiet", 662.0, 28.0, "start", "target met"),
        bar("missed", 760.0, 776.0, 28.0),
        text("quiet", 782.0, 28.0, "start", "missed"),
        upright("mark", 868.0, 19.0, 37.0),
        text("quiet", 876.0, 28.0, "start", "the target"),
        text("quiet", WIDTH - 16.0, TOP - 14.0, "end", "agentsd / peer"),
    ];
    for times in GRID {
        parts.push(upright("grid", place(times), TOP, bottom));
        parts.push(text("quiet", place(times), TOP - 14.0, "middle", &format!("{times} ×")));
    }
    for (index, Bar { row, peer: (peer, theirs), lead, target }) in bars.iter().enumerate() {
        let (y, what) = (middle(index), row.what.replace('`', ""));
        let [ours, theirs] = [row.figure, *theirs].map(|figure| row.unit.spell(figure));
        parts.extend([
            text("", 16.0, y, "start", &what),
            text("quiet", PEERS, y, "start", peer),
            bar(if row.is_met() { "met" } else { "missed" }, LEVEL, place(*lead), y),
            upright("mark", place(*target), y - 9.0, y + 9.0),
            text("quiet", WIDTH - 16.0, y, "end", &format!("{ours} / {theirs}")),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}

struct Bar<'a> {
    row: &'a Row,
    peer: &'a (String, f64),
    /// How many times better than the peer agentsd is, and how many it should be.
    lead: f64,
    target: f64,
}

impl<'a> Bar<'a> {
    fn of(row: &'a Row) -> Option<Self> {
        let peer = row.peer.as_ref().filter(|(name, _)| name != TENTH)?;
        let turned = |ratio: f64| if row.unit.is_more_better() { ratio } else { ratio.recip() };
        let target = match row.target? {
            (Aspect::Figure, _) => return None,
            (Aspect::Ratio, bound) => turned(bound.limit()),
            (Aspect::Speedup, bound) => bound.limit(),
        };
        Some(Self { row, peer, lead: turned(row.ratio()?), target })
    }
}

/// What is off the scale ends a little beyond it.
fn place(times: f64) -> f64 {
    (LEVEL + DOUBLING * times.log2().clamp(-3.0, 7.0)).round()
}

fn text(class: &str, x: f64, middle: f64, anchor: &str, words: &str) -> String {
    let (y, words) = (middle + 4.0, words.replace('&', "&amp;").replace('<', "&lt;"));
    format!(r#"<text class="{class}" x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}

fn bar(class: &str, from: f64, to: f64, middle: f64) -> String {
    let (x, y, width) = (from.min(to), middle - 6.0, (to - from).abs().max(3.0));
    format!(r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="12" rx="2"/>"#)
}

fn upright(class: &str, x: f64, top: f64, bottom: f64) -> String {
    format!(r#"<path class="{class}" d="M{x} {top}V{bottom}"/>"#)
}
