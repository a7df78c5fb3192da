//! A Markdown table, whose widest columns wrap until it fits.

use pulldown_cmark::Alignment;
use ratatui::text::Span;

use crate::cli::commands::console::rows::{Break, Row, wrap};
use crate::cli::commands::console::theme::FAINT;

const GAP: &str = "  ";
const NARROWEST: usize = 4;

type Cell = Vec<Span<'static>>;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The first is the heading.
    pub lines: Vec<Vec<Cell>>,
}

impl Table {
    pub fn rows(&self, width: usize) -> Vec<Row> {
        let Some(widths) = self.widths(width) else {
            let run_on = |line: &Vec<Cell>| line.join(&Span::styled(" · ", FAINT));
            let lines = self.lines.iter().map(run_on);
            return lines.flat_map(|line| wrap(&line, width, Break::BetweenWords)).collect();
        };
        let mut rows = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            let cells = line.iter().zip(&widths);
            let cells: Vec<_> =
                cells.map(|(cell, &w)| wrap(cell, w, Break::BetweenWords)).collect();
            let height = cells.iter().map(Vec::len).max().unwrap_or(0);
            rows.extend((0..height).map(|at| self.row(&cells, at, &widths)));
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(Span::styled(rules.join(GAP), FAINT).into());
            }
        }
        rows
    }

    /// `None` if there are too many columns.
    fn widths(&self, width: usize) -> Option<Vec<usize>> {
        let columns = self.alignments.len();
        let room = (width + GAP.len()).checked_sub(columns * GAP.len())?;
        let mut widths = vec![1; columns];
        for (column, cell) in
            self.lines.iter().flat_map(|line| line.iter().take(columns).enumerate())
        {
            let rows = wrap(cell, room, Break::Anywhere);
            widths[column] = rows.iter().map(Row::width).fold(widths[column], usize::max);
        }
        while widths.iter().sum::<usize>() > room {
            *widths.iter_mut().max().filter(|widest| **widest > NARROWEST)? -= 1;
        }
        Some(widths)
    }

    fn row(&self, cells: &[Vec<Row>], at: usize, widths: &[usize]) -> Row {
        let mut row = Row::default();
        for ((cell, width), alignment) in cells.iter().zip(widths).zip(&self.alignments) {
            let text = cell.get(at).cloned().unwrap_or_default();
            let spare = width.saturating_sub(text.width());
            let before = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                Alignment::Left | Alignment::None => 0,
            };
            row.push_span(" ".repeat(before));
            row.extend(text.spans);
            row.push_span(" ".repeat(spare - before) + GAP);
        }
        row
    }
}
