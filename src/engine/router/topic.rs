//! Topic patterns as a trie of words, where `*` stands for one word and `#` for any number.
//!
//! A key walks all the branches that it matches at once, a word at a time. So the cost does not depend on
//! the patterns that do not match, and no mix of `#` can make it backtrack.

use std::mem;

use foldhash::HashMap;

use super::matcher::{Target, Targets};

type NodeId = usize;

const ROOT: NodeId = 0;

#[derive(Default)]
struct Node {
    words: HashMap<Box<[u8]>, NodeId>,
    star: Option<NodeId>,
    hash: Option<NodeId>,
    /// It stands for a `#`, so it takes any further word itself.
    absorbs: bool,
    targets: Targets,
}

impl Node {
    fn child(&self, word: &[u8]) -> Option<NodeId> {
        match word {
            b"*" => self.star,
            b"#" => self.hash,
            _ => self.words.get(word).copied(),
        }
    }

    fn set_child(&mut self, word: &[u8], child: Option<NodeId>) {
        match (word, child) {
            (b"*", _) => self.star = child,
            (b"#", _) => self.hash = child,
            (_, Some(child)) => _ = self.words.insert(word.into(), child),
            (_, None) => _ = self.words.remove(word),
        }
    }

    fn is_unused(&self) -> bool {
        self.targets.is_empty() && self.words.is_empty() && self.star.is_none() && self.hash.is_none()
    }
}

pub struct Trie {
    nodes: Vec<Node>,
    free: Vec<NodeId>,
}

/// The nodes that a key has reached, kept between keys for their allocations.
#[derive(Default)]
pub struct Scratch {
    reached: Vec<NodeId>,
    next: Vec<NodeId>,
}

/// The empty key has no words at all.
#[inline]
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').filter(move |_| !key.is_empty())
}

impl Default for Trie {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], free: Vec::new() }
    }
}

impl Trie {
    pub fn add(&mut self, pattern: &[u8], target: Target) {
        let mut at = ROOT;
        for word in words(pattern) {
            at = self.nodes[at].child(word).unwrap_or_else(|| {
                let child = self.free.pop().unwrap_or_else(|| {
                    self.nodes.push(Node::default());
                    self.nodes.len() - 1
                });
                self.nodes[child].absorbs = word == b"#";
                self.nodes[at].set_child(word, Some(child));
                child
            });
        }
        self.nodes[at].targets.add(target);
    }

    pub fn remove(&mut self, pattern: &[u8], target: &Target) {
        let (mut at, mut path) = (ROOT, Vec::new());
        for word in words(pattern) {
            let Some(child) = self.nodes[at].child(word) else { return };
            path.push((mem::replace(&mut at, child), word));
        }
        self.nodes[at].targets.remove(target);
        while let Some((parent, word)) = path.pop().filter(|_| self.nodes[at].is_unused()) {
            self.nodes[at] = Node::default();
            self.free.push(mem::replace(&mut at, parent));
            self.nodes[parent].set_child(word, None);
        }
    }

    /// Reaches `node`, and every `#` after it, since that may stand for no word.
    #[inline]
    fn reach(&self, mut node: Option<NodeId>, reached: &mut Vec<NodeId>) {
        while let Some(at) = node {
            reached.push(at);
            node = self.nodes[at].hash;
        }
    }

    /// The targets of every pattern that matches `key`.
    #[inline]
    pub fn find<'a>(&'a self, key: &[u8], scratch: &mut Scratch) -> impl Iterator<Item = &'a Target> {
        let Scratch { reached, next } = scratch;
        reached.clear();
        self.reach(Some(ROOT), reached);
        for word in words(key) {
            for at in reached.drain(..) {
                let node = &self.nodes[at];
                next.extend(node.absorbs.then_some(at));
                self.reach(node.star, next);
                self.reach(node.words.get(word).copied(), next);
            }
            if next.len() > 1 {
                next.sort_unstable();
                next.dedup();
            }
            mem::swap(reached, next);
        }
        reached.iter().flat_map(|at| self.nodes[*at].targets.iter())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::QueueId;
    use crate::testing::seeded;

    fn naive_match(pattern: &[&[u8]], key: &[&[u8]]) -> bool {
        match (pattern, key) {
            ([], _) => key.is_empty(),
            ([b"#", rest @ ..], _) => (0..=key.len()).any(|skipped| naive_match(rest, &key[skipped..])),
            ([word, rest @ ..], [first, others @ ..]) => {
                (*word == b"*" || word == first) && naive_match(rest, others)
            }
            (_, []) => false,
        }
    }

    fn dotted() -> impl Strategy<Value = String> {
        let word = prop::sample::select(&["a", "b", "ab", "", "*", "#", "#a"]);
        prop::collection::vec(word, 0..6).prop_map(|words| words.join("."))
    }

    fn split(text: &str) -> Vec<&[u8]> {
        if text.is_empty() { Vec::new() } else { text.split('.').map(str::as_bytes).collect() }
    }

    fn target(number: usize) -> Target {
        Target::Queue(QueueId(number as u64))
    }

    proptest! {
        #![proptest_config(seeded(400))]

        #[test]
        fn trie_agrees_with_a_naive_matcher(
            patterns in prop::collection::vec((dotted(), any::<bool>()), 0..30),
            keys in prop::collection::vec(dotted(), 20),
        ) {
            let mut trie = Trie::default();
            let numbered = |kept| patterns.iter().enumerate().filter(move |(_, pattern)| pattern.1 == kept);
            for (number, (pattern, _)) in patterns.iter().enumerate() {
                trie.add(pattern.as_bytes(), target(number));
            }
            numbered(false).for_each(|(number, (pattern, _))| trie.remove(pattern.as_bytes(), &target(number)));

            for key in keys {
                let mut found: Vec<_> = trie.find(key.as_bytes(), &mut Scratch::default()).cloned().collect();
                found.sort();
                let matching = numbered(true).filter(|(_, (pattern, _))| naive_match(&split(pattern), &split(&key)));
                prop_assert_eq!(found, matching.map(|(number, _)| target(number)).collect::<Vec<_>>(), "key {:?}", key);
            }

            numbered(true).for_each(|(number, (pattern, _))| trie.remove(pattern.as_bytes(), &target(number)));
            prop_assert_eq!(trie.nodes.len() - trie.free.len(), 1, "only the root is left");
        }
    }

    #[test]
    fn many_hashes_do_not_multiply_the_work() {
        let (mut trie, mut scratch) = (Trie::default(), Scratch::default());
        trie.add("#.a.".repeat(60).trim_end_matches('.').as_bytes(), target(1));
        assert_eq!(trie.find(["a"; 127].join(".").as_bytes(), &mut scratch).count(), 1);
        assert!(scratch.reached.len() <= trie.nodes.len());
    }
}
