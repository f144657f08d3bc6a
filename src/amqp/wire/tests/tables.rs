//! The specification's tables of methods, properties and value tags agree with the codec.
//!
//! A row is turned into bytes by the specification's rules alone. The codec's `Debug` form then shows
//! which name and type it gave to each field.

use std::collections::BTreeSet;

use super::spec::rows;
use crate::amqp::wire::{Method, MethodError, MethodId};
use crate::model::{Properties, Table};

/// The name of a reserved field.
const RESERVED: &str = "_";

/// A value of one of the specification's types that differs with `seed`: its bytes and its `Debug` form.
fn sample(kind: &str, seed: u8) -> (Vec<u8>, String) {
    let letter = b'a' + seed;
    let number = |size: u8| {
        let bytes: Vec<_> = (0..size).map(|place| 0x80 + seed + place).collect();
        let value = bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        (bytes, value.to_string())
    };
    match kind {
        "u8" => number(1),
        "u16" => number(2),
        "u32" => number(4),
        "u64" => number(8),
        "name" => (vec![1, letter], format!("\"{}\"", char::from(letter))),
        "short" => (vec![2, 0xFF, letter], format!("[255, {letter}]")),
        "long" => (vec![0, 0, 0, 1, letter], format!("Long([{letter}])")),
        "table" => (vec![0, 0, 0, 3, 1, letter, b'V'], format!("{{\"{}\": Void}}", char::from(letter))),
        _ => panic!("{kind:?} is not a type in fields.md"),
    }
}

struct MethodRow {
    id: MethodId,
    name: String,
    /// Each field's name and type.
    fields: Vec<(String, String)>,
}

fn method_rows() -> Vec<MethodRow> {
    let pair = |text: &str, separator| {
        let (left, right) = text.split_once(separator).expect(text);
        (left.to_owned(), right.to_owned())
    };
    let parse = |row: Vec<String>| {
        let (class, number) = pair(&row[0], '.');
        MethodRow {
            id: MethodId(class.parse().unwrap(), number.parse().unwrap()),
            name: row[1].clone(),
            fields: row[3].split_whitespace().map(|field| pair(field, ':')).collect(),
        }
    };
    rows("methods.md", "id").into_iter().map(parse).collect()
}

impl MethodRow {
    /// A payload in which, of all the bits, only a field at `raised` is set.
    fn payload(&self, raised: usize, fill_reserved: bool) -> Vec<u8> {
        let mut out = [self.id.0.to_be_bytes(), self.id.1.to_be_bytes()].concat();
        let mut bits = 0;
        for (index, (name, kind)) in self.fields.iter().enumerate() {
            let blank = name == RESERVED && !fill_reserved;
            match kind.as_str() {
                "bit" => {
                    out.extend((bits == 0).then_some(0));
                    *out.last_mut().unwrap() |= u8::from(index == raised && !blank) << bits;
                }
                "short" if blank => out.push(0),
                "u16" if blank => out.extend([0; 2]),
                "long" if blank => out.extend([0; 4]),
                _ => out.extend(sample(kind, index as u8).0),
            }
            bits = if kind == "bit" { bits + 1 } else { 0 };
        }
        out
    }

    /// The `Debug` form of the method in such a payload.
    fn debug(&self, raised: usize) -> String {
        let capitalized = |word: &str| word[..1].to_uppercase() + &word[1..];
        let variant: String = self.name.split(['.', '-']).map(capitalized).collect();
        let mut fields = Vec::new();
        for (index, (name, kind)) in self.fields.iter().enumerate().filter(|(_, field)| field.0 != RESERVED) {
            let value =
                if kind == "bit" { (index == raised).to_string() } else { sample(kind, index as u8).1 };
            fields.push(format!("{}: {value}", name.replace('-', "_")));
        }
        if fields.is_empty() { variant } else { format!("{variant} {{ {} }}", fields.join(", ")) }
    }
}

#[test]
fn specification_and_codec_have_the_same_methods() {
    // No class or method of the protocol has a number above 255.
    let known: Vec<_> = (0..=u8::MAX)
        .flat_map(|class| (0..=u8::MAX).map(move |number| [0, class, 0, number]))
        .filter(|payload| !matches!(Method::parse(payload), Err(MethodError::Unknown(_))))
        .map(|[_, class, _, number]| (u16::from(class), u16::from(number)))
        .collect();
    let mut listed: Vec<_> = method_rows().iter().map(|row| (row.id.0, row.id.1)).collect();
    listed.sort_unstable();
    assert_eq!(listed, known);
}

#[test]
fn every_method_has_the_fields_of_its_row() {
    for row in method_rows() {
        for raised in 0..=row.fields.len() {
            let payload = row.payload(raised, true);
            let method = Method::parse(&payload).expect(&row.name);
            assert_eq!(format!("{method:?}"), row.debug(raised));

            let mut written = Vec::new();
            method.write(&mut written);
            assert_eq!(written, row.payload(raised, false), "{}", row.name);
        }
    }
}

#[test]
fn every_property_has_the_flag_and_type_of_its_row() {
    let rows = rows("content.md", "bit");
    assert_eq!(rows.len(), format!("{:?}", Properties::default()).matches("None").count());
    for row in rows {
        let (value, shown) = sample(&row[2], 0);
        let flags = 1_u16 << row[0].parse::<u8>().unwrap();
        let bytes = [&flags.to_be_bytes()[..], &value].concat();
        let properties = Properties::parse(&bytes).expect(&row[1]);

        let field = if row[1] == "type" { "kind".to_owned() } else { row[1].replace('-', "_") };
        assert!(format!("{properties:?}").contains(&format!(" {field}: Some({shown})")), "{row:?}");
        assert_eq!(properties.to_bytes(), bytes);
    }
}

#[test]
fn specification_and_codec_have_the_same_value_tags() {
    // The first column is a tag, or two that mean the same. An all-zero value is valid for every tag.
    let mut listed = BTreeSet::new();
    for row in rows("fields.md", "tag") {
        let size: usize = row[1].trim_end_matches(" + n").parse().unwrap();
        listed.extend(row[0].split(", ").map(|tag| (tag.parse::<char>().unwrap(), size)));
    }
    let least_size =
        |tag| (0..=8).find(|&size| Table::parse(&[vec![0, tag], vec![0; size]].concat()).is_ok());
    let known = (0..=u8::MAX).filter_map(|tag| Some((char::from(tag), least_size(tag)?))).collect();
    assert_eq!(listed, known);
}
