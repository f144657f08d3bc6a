//! Topics and filters, and the routing keys that stand for them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use super::fault::{Fault, Reason};
use crate::model::{MAX_SHORT, Name};

pub const EXCHANGE: &str = "amq.topic";
pub const SHARE: &str = "$share/";

/// A topic has an alias for each choice among so many of its levels that have dots.
const MAX_DOTTED: usize = 4;

pub fn is_topic(text: &str) -> bool {
    !text.is_empty() && !text.bytes().any(|byte| matches!(byte, b'+' | b'#' | 0))
}

pub fn check_topic(text: &str) -> Result<(), Fault> {
    let invalid = |why| Err(Fault::new(Reason::TopicNameInvalid, format_args!("the topic '{text}' {why}")));
    match text.len() {
        ..=MAX_SHORT if is_topic(text) => Ok(()),
        ..=MAX_SHORT => invalid("is empty, or has a wildcard or a null in it"),
        _ => invalid("is longer than 255 bytes"),
    }
}

/// A shared subscription's filter without its group, or none if it is not one.
pub fn shared(filter: &str) -> Option<&str> {
    filter.strip_prefix(SHARE).map(|rest| rest.split_once('/').map_or("", |(_, filter)| filter))
}

pub fn check_filter(text: &str) -> Result<(), Fault> {
    let invalid =
        |why| Err(Fault::new(Reason::TopicFilterInvalid, format_args!("the filter '{text}' {why}")));
    let filter = shared(text).unwrap_or(text);
    let before_hash = filter.strip_suffix("/#").or((filter == "#").then_some("")).unwrap_or(filter);
    let group = text.strip_prefix(SHARE).map(|rest| rest.split('/').next().unwrap_or_default());
    if filter.is_empty() || group.is_some_and(|group| !is_topic(group)) {
        invalid("lacks a part (a shared one is $share/GROUP/FILTER)")
    } else if filter.len() > MAX_SHORT {
        invalid("is longer than 255 bytes")
    } else if before_hash.split('/').any(|level| !matches!(level, "" | "+") && !is_topic(level)) {
        invalid("has a null or a misplaced wildcard: + is a whole level, and # is the last")
    } else {
        Ok(())
    }
}

/// As in RabbitMQ, for a topic or a filter. A dot within a level divides it too.
pub fn to_key(topic: &str) -> String {
    let swap = |byte| match byte {
        b'/' => b'.',
        b'+' => b'*',
        other => other,
    };
    String::from_utf8(topic.bytes().map(swap).collect()).expect("only ASCII has changed")
}

pub fn from_key(key: &[u8]) -> String {
    String::from_utf8_lossy(key).replace('.', "/")
}

pub fn filter_from_key(key: &str) -> String {
    Vec::from_iter(key.split('.').map(|word| if word == "*" { "+" } else { word })).join("/")
}

/// The keys in which some of the levels that have dots are one word, so that a `+` matches them.
pub fn aliases(topic: &str) -> impl Iterator<Item = String> {
    let dotted = topic.split('/').filter(|level| level.contains('.')).count().min(MAX_DOTTED);
    (1..1_u32 << dotted).map(move |choice| {
        let mut is_chosen = (0..dotted).map(|number| choice >> number & 1 == 1);
        let word = |level| match str::contains(level, '.') && is_chosen.next() == Some(true) {
            true => Cow::from(str::replace(level, '.', "/")),
            false => Cow::from(level),
        };
        Vec::from_iter(topic.split('/').map(word)).join(".")
    })
}

pub fn matches(filter: &str, topic: &str) -> bool {
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#" | "+", _) if topic.starts_with('$') && filter.starts_with(['#', '+']) => return false,
            ("#", _) => return true,
            ("+", Some(_)) => {}
            (_, level) if level == Some(wanted) => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// Calls `found` for each of the filters that matches. The cost does not depend on the others.
pub fn find<'a, T>(filters: &'a BTreeMap<Name, T>, topic: &str, found: &mut impl FnMut(&'a T)) {
    /// Below this, to try each is quicker.
    const FEW: usize = 8;
    if filters.len() < FEW {
        filters.iter().filter(|(filter, _)| matches(filter, topic)).for_each(|(_, value)| found(value));
    } else {
        descend(filters, &mut String::new(), Some(topic), found);
    }
}

/// `path` is the start of a filter that matches the topic before `rest`.
fn descend<'a, T>(
    filters: &'a BTreeMap<Name, T>,
    path: &mut String,
    rest: Option<&str>,
    found: &mut impl FnMut(&'a T),
) {
    let next = filters.range::<str, _>((Bound::Included(path.as_str()), Bound::Unbounded)).next();
    if !next.is_some_and(|(filter, _)| filter.starts_with(path.as_str())) {
        return;
    }
    let (start, is_hidden) =
        (path.len(), path.is_empty() && rest.is_some_and(|topic| topic.starts_with('$')));
    path.push('#');
    filters.get(path.as_str()).filter(|_| !is_hidden).into_iter().for_each(&mut *found);
    let Some(rest) = rest else { return };
    let (level, rest) = rest.split_once('/').map_or((rest, None), |(level, rest)| (level, Some(rest)));
    for step in [level, "+"].into_iter().take(if is_hidden { 1 } else { 2 }) {
        path.truncate(start);
        path.push_str(step);
        filters.get(path.as_str()).filter(|_| rest.is_none()).into_iter().for_each(&mut *found);
        path.push('/');
        descend(filters, path, rest, found);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn of(levels: &'static [&str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(levels), 1..5).prop_map(|levels| levels.join("/"))
    }

    /// As a topic exchange does it.
    fn binds(pattern: &str, key: &str) -> bool {
        let levels = |key: &str| key.replace('/', "|").replace('.', "/").replace('$', "_");
        matches(&levels(pattern).replace('*', "+"), &levels(key))
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_search_and_the_keys_agree_with_each_filter(
            filters in prop::collection::vec(of(&["a", "b", "a.b", "", "$a", "+", "+", "#"]), 0..60),
            topics in prop::collection::vec(of(&["a", "b", "a.b", "", "$a"]), 20),
        ) {
            let valid = filters.iter().filter(|filter| check_filter(filter).is_ok());
            let filters = BTreeMap::from_iter(valid.map(|filter| (Name::from(&**filter), filter)));
            for topic in topics.iter().filter(|topic| is_topic(topic)) {
                let mut found = Vec::new();
                find(&filters, topic, &mut |filter| found.push(*filter));
                found.sort();
                prop_assert_eq!(&found, &Vec::from_iter(filters.values().copied().filter(|filter| matches(filter, topic))));
                for filter in found {
                    let mut keys = aliases(topic).chain([to_key(topic)]);
                    prop_assert!(keys.any(|key| binds(&to_key(filter), &key)), "{filter} misses {topic}");
                }
            }
        }
    }

    #[test]
    fn filters_follow_the_specification() {
        for (filter, topic, expected) in [
            ("sport/#", "sport", true),
            ("sport/+", "sport", false),
            ("sport/+", "sport/", true),
            ("+/+", "/finance", true),
            ("+", "/finance", false),
            ("#", "$SYS/a", false),
            ("+/a", "$SYS/a", false),
            ("$SYS/#", "$SYS/a", true),
        ] {
            assert_eq!(matches(filter, topic), expected, "{filter} {topic}");
        }
        for filter in
            ["", "a#", "#/a", "a/#/#", "a+", "a\0", "$share/g", "$share//a", "$share/+/a", "$share/g/"]
        {
            assert!(check_filter(filter).is_err(), "{filter}");
        }
        assert!(
            ["#", "/", "/#", "+/+/#", "$share/g/#", "$share"]
                .iter()
                .all(|filter| check_filter(filter).is_ok())
        );
    }
}
