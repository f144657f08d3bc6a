//! Prometheus's text format.

use std::sync::Arc;

use crate::broker::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What follows a metric's name on its line: nothing, or pairs in braces.
pub type Labels = Arc<str>;

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    let mut text = String::new();
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "{" } else { "," }, name, "=\""]);
        for letter in value.chars() {
            match letter {
                '\n' => text.push_str("\\n"),
                '\\' | '"' => text.extend(['\\', letter]),
                _ => text.push(letter),
            }
        }
        text.push('"');
    }
    text.extend((!pairs.is_empty()).then_some('}'));
    text.into()
}

pub fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

pub fn histogram(name: &str, help: &str, histogram: &Histogram) -> String {
    let (mut text, mut all) = (heading(name, "histogram", help), 0);
    for (bound, count) in histogram.counts() {
        let bound = bound.map_or("+Inf".to_owned(), |bound| format!("{:?}", bound.as_secs_f64()));
        text += &format!("{name}_bucket{{le=\"{bound}\"}} {count}\n");
        all = count;
    }
    text + &format!("{name}_sum {}\n{name}_count {all}\n", histogram.sum().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_stay_inside_their_quotes() {
        assert_eq!(&*labels(&[]), "");
        assert_eq!(&*labels(&[("a", "x\"} 1\ny\\"), ("b", "é")]), r#"{a="x\"} 1\ny\\",b="é"}"#);
    }
}
