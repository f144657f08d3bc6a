//! Matching a message's headers against the arguments of bindings.
//!
//! Each rule is filed under *clues*, hashes of headers of which a message must have one to match it. Only the
//! rules that a message has a clue to are tried, so the others cost nothing.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::matcher::{Target, Targets};
use crate::model::{Refusal, Table, TableBuf, Value};

const X_MATCH: &str = "x-match";

type Clue = u64;

/// Every message has this one.
const ALWAYS: Clue = 0;

#[derive(Default)]
pub struct Rules {
    by_arguments: HashMap<Arc<TableBuf>, Filed>,
    by_clue: HashMap<Clue, BTreeSet<Arc<TableBuf>>>,
}

struct Filed {
    rule: Rule,
    clues: Vec<Clue>,
    targets: Targets,
}

impl Rules {
    pub fn add(&mut self, arguments: &TableBuf, target: Target) -> Result<(), Refusal> {
        if let Some(Filed { targets, .. }) = self.by_arguments.get_mut(arguments) {
            targets.add(target);
            return Ok(());
        }
        let (rule, arguments) = (Rule::parse(arguments)?, Arc::new(arguments.clone()));
        let each = rule.conditions(arguments.as_table()).map(|(key, value)| self.clue(key, value));
        let clues = match rule.any {
            true => each.collect(),
            // Any one will do, and the rarest leaves the fewest rules to try.
            false => {
                vec![each.min_by_key(|clue| self.by_clue.get(clue).map(BTreeSet::len)).unwrap_or(ALWAYS)]
            }
        };
        clues.iter().for_each(|clue| _ = self.by_clue.entry(*clue).or_default().insert(arguments.clone()));
        let filed = Filed { rule, clues, targets: Targets::default() };
        self.by_arguments.entry(arguments).or_insert(filed).targets.add(target);
        Ok(())
    }

    pub fn remove(&mut self, arguments: &TableBuf, target: &Target) {
        if !self.by_arguments.get_mut(arguments).is_some_and(|filed| filed.targets.remove(target)) {
            return;
        }
        for clue in self.by_arguments.remove(arguments).into_iter().flat_map(|filed| filed.clues) {
            let rules = self.by_clue.entry(clue).or_default();
            rules.remove(arguments);
            if rules.is_empty() {
                self.by_clue.remove(&clue);
            }
        }
    }

    pub fn find(&self, headers: Table<'_>) -> impl Iterator<Item = &Target> {
        let matching = self.candidates(headers).into_iter().filter_map(move |arguments| {
            let Filed { rule, targets, .. } = &self.by_arguments[arguments];
            rule.matches(arguments.as_table(), headers).then_some(targets)
        });
        matching.flat_map(Targets::iter)
    }

    /// Each once, however often a message repeats a header.
    fn candidates(&self, headers: Table<'_>) -> Vec<&TableBuf> {
        let clues =
            headers.iter().flat_map(|(key, value)| [self.clue(key, value), self.clue(key, Value::Void)]);
        let filed = once_each(clues.chain([ALWAYS]).filter_map(|clue| self.by_clue.get(&clue)));
        once_each(filed.into_iter().flatten().map(Arc::as_ref))
    }

    /// Equivalent values give the same clue. That of a nested value, or of none, says only which header it is.
    fn clue(&self, key: &[u8], value: Value<'_>) -> Clue {
        let (bytes, number): (&[u8], _) = match value {
            Value::Text(bytes) | Value::Bytes(bytes) => (bytes, None),
            Value::Bool(flag) => (&[], Some(flag.into())),
            Value::Timestamp(seconds) => (&[], Some(seconds as i64)),
            other => (&[], other.as_integer().or(other.as_float().map(|number| number as i64))),
        };
        self.by_clue.hasher().hash_one((key, bytes, number))
    }
}

fn once_each<'a, T>(items: impl Iterator<Item = &'a T>) -> Vec<&'a T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable_by_key(|item| std::ptr::from_ref(*item));
    items.dedup_by_key(|item| std::ptr::from_ref(*item));
    items
}

/// What a binding's `x-match` says.
#[derive(Clone, Copy, Debug)]
struct Rule {
    /// One matching argument is enough.
    any: bool,
    /// Arguments that start with `x-` count too.
    with_x: bool,
}

impl Rule {
    fn parse(arguments: &TableBuf) -> Result<Self, Refusal> {
        let (any, with_x) = match arguments.get(X_MATCH) {
            None | Some(Value::Text(b"all")) => (false, false),
            Some(Value::Text(b"any")) => (true, false),
            Some(Value::Text(b"all-with-x")) => (false, true),
            Some(Value::Text(b"any-with-x")) => (true, true),
            Some(value @ Value::Text(_)) => {
                return Err(Refusal::Unroutable(format!(
                    "Invalid x-match field value <<\"{value}\">>; expected all, any, all-with-x, or any-with-x"
                )));
            }
            Some(value) => {
                return Err(Refusal::Unroutable(format!(
                    "Invalid x-match field type {} (value {value}); expected longstr",
                    value.type_name()
                )));
            }
        };
        Ok(Self { any, with_x })
    }

    /// The arguments that count.
    fn conditions(self, arguments: Table<'_>) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        let counts =
            move |key: &[u8]| if self.with_x { key != X_MATCH.as_bytes() } else { !key.starts_with(b"x-") };
        arguments.iter().filter(move |(key, _)| counts(key))
    }

    fn matches(self, arguments: Table<'_>, headers: Table<'_>) -> bool {
        let mut verdicts = self.conditions(arguments).map(|(key, wanted)| {
            // An argument without a value asks only that the header is there.
            headers.get(key).is_some_and(|value| wanted == Value::Void || wanted.is_equivalent(value))
        });
        if self.any { verdicts.any(|matched| matched) } else { verdicts.all(|matched| matched) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::QueueId;

    fn any_table(random: &mut fastrand::Rng) -> TableBuf {
        let values = [
            Value::Void,
            Value::I8(1),
            Value::I64(1),
            Value::Bool(true),
            Value::F32(0.0),
            Value::F64(-0.0),
            Value::text(""),
            Value::text("1"),
            Value::Table(Table::default()),
        ];
        let mut field = |_| (random.choice(["a", "b", "x-c"]).unwrap(), random.choice(values).unwrap());
        let fields = [0; 3].map(&mut field);
        fields.into_iter().take(random.usize(..=3)).collect()
    }

    #[test]
    fn index_finds_what_trying_every_rule_finds() {
        let (mut random, mut rules, mut bound) = (fastrand::Rng::with_seed(1), Rules::default(), Vec::new());
        for number in 0..400 {
            let (mut arguments, target) = (any_table(&mut random), Target::Queue(QueueId(number)));
            let kind = random.choice(["all", "any", "all-with-x", "any-with-x"]).unwrap();
            arguments.push(X_MATCH, Value::text(kind));
            rules.add(&arguments, target.clone()).unwrap();
            bound.push((arguments, target));
            if random.u8(..3) == 0 {
                let (arguments, target) = bound.remove(random.usize(..bound.len()));
                rules.remove(&arguments, &target);
            }
            let headers = any_table(&mut random);
            let matches =
                |rule: &TableBuf| Rule::parse(rule).unwrap().matches(rule.as_table(), headers.as_table());
            let expected = bound.iter().filter(|(arguments, _)| matches(arguments)).map(|(_, target)| target);
            assert_eq!(
                BTreeSet::from_iter(rules.find(headers.as_table())),
                expected.collect(),
                "{headers:?}"
            );
        }
        bound.iter().for_each(|(arguments, target)| rules.remove(arguments, target));
        assert!(rules.by_arguments.is_empty() && rules.by_clue.is_empty());
    }

    #[test]
    fn header_that_all_rules_share_does_not_make_candidates_of_them() {
        let table =
            |customer| TableBuf::from_iter([("action", Value::text("buy")), ("id", Value::I64(customer))]);
        let mut rules = Rules::default();
        (0..1000).for_each(|customer| rules.add(&table(customer), Target::Queue(QueueId(1))).unwrap());
        assert_eq!(rules.candidates(table(500).as_table()).len(), 2);
    }
}
