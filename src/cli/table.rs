//! Text in columns.

use std::fmt;

/// Rows of cells. The first `labels` columns are aligned left, and the others right.
pub struct Table {
    labels: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(labels: usize) -> Self {
        Self { labels, rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| self.rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let line = |row: &Vec<String>| {
            let cells =
                row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match column < self.labels {
                    true => format!("{cell:width$}"),
                    false => format!("{cell:>width$}"),
                });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        formatter.write_str(&self.rows.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
