//! Imports run one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fancy_regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The source files of a module, without those of its tests.
fn files(module: &Path) -> Vec<PathBuf> {
    let Ok(folder) = fs::read_dir(module) else { return vec![module.with_extension("rs")] };
    let inner = folder.map(|entry| entry.unwrap().path()).filter(|path| path.file_stem().unwrap() != "tests");
    let is_source = |path: &PathBuf| path.is_dir() || path.extension().is_some_and(|kind| kind == "rs");
    inner.filter(is_source).flat_map(|path| files(&path.with_extension(""))).collect()
}

/// The modules in `folder`.
fn modules(folder: &str) -> BTreeSet<String> {
    let paths = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let names = paths.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned());
    names.filter(|name| !["lib", "main", "mod", "testing"].contains(&&**name)).collect()
}

/// The others in `folder` that a module names, by a path from the crate's root or by enough of `super`.
fn imports(folder: &str, module: &str) -> BTreeSet<String> {
    let (base, others) = (Path::new(ROOT).join(folder), modules(folder));
    let absolute = folder.replacen("src", "crate", 1).replace('/', "::");
    let mut found = BTreeSet::new();
    for file in files(&base.join(module)) {
        let depth = file.strip_prefix(&base).unwrap().iter().filter(|part| *part != "mod.rs").count();
        let path = format!(r"(?<![:\w])(?:{absolute}::|(?:super::){{{depth}}})(\w+|\{{[^;]*)");
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code = String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        for named in Regex::new(&path).unwrap().captures_iter(code.as_str()) {
            let named = named.unwrap();
            let firsts = named[1].split(['{', ',', '}']).filter_map(|path| path.trim().split("::").next());
            found.extend(firsts.filter(|name| *name != module && others.contains(*name)).map(String::from));
        }
    }
    found
}

#[test]
fn each_module_uses_what_the_manual_says_and_only_those_above_it() {
    let manual = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = manual.lines().skip_while(|line| !line.starts_with("| module |")).skip(2);
    let quoted = |cell: &str| BTreeSet::from_iter(cell.split('`').skip(1).step_by(2).map(String::from));
    let mut above = BTreeSet::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|'));
        let (names, uses) = (quoted(cells[1]), quoted(cells[3]));
        assert!(uses.is_subset(&above), "{row}");
        names.iter().for_each(|name| assert_eq!(imports("src", name), uses, "what {name} uses"));
        above.extend(names);
    }
    assert_eq!(above, modules("src"));
}

#[test]
fn parts_of_the_engine_import_in_no_circle() {
    let mut left =
        Vec::from_iter(modules("src/engine").into_iter().map(|part| (imports("src/engine", &part), part)));
    let mut placed = BTreeSet::new();
    while let Some(at) = left.iter().position(|(uses, _)| uses.is_subset(&placed)) {
        placed.insert(left.remove(at).1);
    }
    assert_eq!(left, []);
    assert!(imports("src/engine", "queue").contains("delivery"));
}
