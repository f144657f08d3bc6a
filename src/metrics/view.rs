//! What a scrape asks for, and so which columns and rows its sheets have.

use super::catalog::Table;
use super::sheet::Sheet;
use super::text::labels;

pub enum View {
    /// One value for all objects of a kind.
    Aggregated,
    PerObject,
    /// With no `vhosts`, all of them.
    Detailed {
        families: Vec<String>,
        vhosts: Vec<String>,
    },
}

impl View {
    pub fn sheet<T>(&self, table: Table<T>) -> Sheet<T> {
        Sheet::new(table, |metric| match self {
            Self::Detailed { .. } if metric.families == ["always"] => Some(metric.name.to_owned()),
            Self::Detailed { families, .. } => {
                let is_asked = families.iter().any(|family| metric.families.contains(&&**family));
                is_asked.then(|| metric.name.replacen('_', "_detailed_", 1))
            }
            _ => Some(metric.name.to_owned()),
        })
    }

    /// For gauges, which are aggregated from the objects that there are.
    pub fn gauges<T>(&self, table: Table<T>) -> Sheet<T> {
        if self.is_aggregated() { self.sheet(table).merged() } else { self.sheet(table) }
    }

    /// For what means nothing once it is aggregated.
    pub fn per_object<T>(&self, table: Table<T>) -> Sheet<T> {
        self.sheet(if self.is_aggregated() { &[] } else { table })
    }

    /// For counters. A sum of them would fall whenever an object goes, so the engine keeps their `total`.
    pub fn counters<T>(&self, table: Table<T>, total: &T) -> Sheet<T> {
        let mut sheet = self.sheet(table);
        if self.is_aggregated() {
            sheet.add(&labels(&[]), total);
            sheet.close();
        }
        sheet
    }

    pub fn is_aggregated(&self) -> bool {
        matches!(self, Self::Aggregated)
    }

    /// Whether it has the metrics that are in no family.
    pub fn is_whole(&self) -> bool {
        !matches!(self, Self::Detailed { .. })
    }

    pub fn shows(&self, vhost: &str) -> bool {
        let Self::Detailed { vhosts, .. } = self else { return true };
        vhosts.is_empty() || vhosts.iter().any(|asked| asked == vhost)
    }
}
