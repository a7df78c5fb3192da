//! Text in aligned columns.

use agentsd_runtime::text::printable;
use anstyle::Style;

use super::style::{FAINT, PLAIN, paint};

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// The text may come from anyone: it is made printable.
pub struct Cell {
    text: String,
    style: Style,
}

pub struct Table<const COLUMNS: usize> {
    aligns: [Align; COLUMNS],
    rows: Vec<[Cell; COLUMNS]>,
}

impl Cell {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self { text: printable(text.as_ref()).into_owned(), style }
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(PLAIN, text)
    }

    /// A dash where there is no value, so that every row has as many words.
    pub fn optional(text: Option<String>) -> Self {
        text.map_or_else(|| Self::new(FAINT, "-"), Self::plain)
    }

    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn with_headings(columns: [(&str, Align); COLUMNS]) -> Self {
        let headings = columns.map(|(heading, _)| Cell::new(FAINT, heading));
        Self { aligns: columns.map(|(_, align)| align), rows: vec![headings] }
    }

    pub fn without_headings() -> Self {
        Self { aligns: [Align::Left; COLUMNS], rows: Vec::new() }
    }

    pub fn push(&mut self, row: [Cell; COLUMNS]) {
        self.rows.push(row);
    }

    /// With no line end after the last row.
    pub fn render(&self) -> String {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0)
        });
        let lines = self.rows.iter().map(|row| {
            let cells = row.iter().zip(widths).zip(self.aligns).map(|((cell, width), align)| {
                let (text, gap) = (paint(cell.style, &cell.text), " ".repeat(width - cell.width()));
                if align == Align::Left { text + &gap } else { gap + &text }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::style::{GOOD, unpainted};

    #[test]
    fn neither_colours_nor_escapes_shift_a_column() {
        let mut table = Table::with_headings([("NAME", Align::Left), ("N", Align::Right)]);
        table.push([Cell::new(GOOD, "é"), Cell::plain("100")]);
        table.push([Cell::plain("a\nbc"), Cell::optional(None)]);
        assert_eq!(unpainted(&table.render()), "NAME     N\né      100\na\\nbc    -");
    }
}
