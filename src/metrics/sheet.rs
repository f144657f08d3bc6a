//! The numbers of a scrape. Objects are listed one by one, but the text goes metric by metric, and is ten
//! times as large. So the numbers wait here, with a row for each object and a column for each metric.

use std::fmt::Write;
use std::sync::Arc;

use super::catalog::{Metric, Table};
use super::text::{self, Labels};

/// How many lines are made at a time.
const LINES_PER_CHUNK: usize = 512;

pub type Chunks = Box<dyn Iterator<Item = String> + Send>;

pub struct Sheet<T: 'static> {
    rows: Vec<Labels>,
    columns: Vec<Column<T>>,
    intake: Intake,
}

/// What becomes of the next object.
#[derive(PartialEq)]
enum Intake {
    Row,
    Merge,
    Closed,
}

struct Column<T: 'static> {
    name: String,
    metric: &'static Metric<T>,
    values: Vec<f64>,
}

impl<T> Sheet<T> {
    /// Has a column for each metric that `name` gives a name.
    pub fn new(table: Table<T>, name: impl Fn(&Metric<T>) -> Option<String>) -> Self {
        let column = |metric| Some(Column { name: name(metric)?, metric, values: Vec::new() });
        let columns: Vec<_> = table.iter().copied().flatten().filter_map(column).collect();
        Self {
            rows: Vec::new(),
            intake: if columns.is_empty() { Intake::Closed } else { Intake::Row },
            columns,
        }
    }

    /// Has one row for all objects, without labels.
    pub fn merged(mut self) -> Self {
        self.columns.iter_mut().for_each(|column| column.values.push(0.0));
        Self { rows: vec![text::labels(&[])], intake: Intake::Merge, ..self }
    }

    pub fn close(&mut self) {
        self.intake = Intake::Closed;
    }

    pub fn takes_rows(&self) -> bool {
        self.intake != Intake::Closed
    }

    pub fn add(&mut self, labels: &Labels, object: &T) {
        self.rows.extend((self.intake == Intake::Row).then(|| labels.clone()));
        for Column { metric, values, .. } in &mut self.columns {
            match self.intake {
                Intake::Row => values.push((metric.read)(object)),
                Intake::Merge => values[0] = (metric.merge)(values[0], (metric.read)(object)),
                Intake::Closed => return,
            }
        }
    }

    pub fn into_text(self) -> Chunks {
        let rows = Arc::new(self.rows);
        Box::new(self.columns.into_iter().flat_map(move |Column { name, metric, values }| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let rows = rows.clone();
            (0..values.len()).step_by(LINES_PER_CHUNK).map(move |first| {
                let mut chunk =
                    if first == 0 { text::heading(&name, kind, metric.help) } else { String::new() };
                for (labels, value) in rows[first..].iter().zip(&values[first..]).take(LINES_PER_CHUNK) {
                    writeln!(chunk, "{name}{labels} {value}").expect("memory takes any write");
                }
                chunk
            })
        }))
    }
}
