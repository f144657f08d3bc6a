//! A certificate's subject as RabbitMQ writes it, so that users who are named after one can be imported.

use std::fmt::Write;

use rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;
use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_BMPSTRING, TAG_SEQUENCE, TAG_TELETEXSTRING};
use yasna::{ASN1Result, BERReader};

/// The part of a client's certificate that names its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoginName {
    #[default]
    Subject,
    CommonName,
}

/// Its parts from the most general on, each of one or more keys with their values.
pub struct Subject(Vec<Vec<(String, String)>>);

impl Subject {
    /// Gives nothing if a value is not text.
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let parts = EndEntityCert::try_from(certificate).ok()?.subject().to_vec();
        let parts = TaggedDerValue::from_tag_pc_and_bytes(TAG_SEQUENCE, yasna::PCBit::Constructed, parts);
        let whole = yasna::construct_der(|writer| writer.write_tagged_der(&parts));
        let parts =
            yasna::parse_ber(&whole, |whole| whole.collect_sequence_of(|part| part.collect_set_of(field)));
        parts.ok().map(Self)
    }

    pub fn name(&self, which: LoginName) -> String {
        let show = |(key, value): &(String, String)| format!("{key}={}", escape(value));
        let pieces: Vec<_> = match which {
            LoginName::Subject => {
                self.0.iter().rev().map(|part| Vec::from_iter(part.iter().map(show)).join("+")).collect()
            }
            LoginName::CommonName => {
                self.0.iter().flatten().filter(|(key, _)| key == "CN").map(|(_, name)| name.clone()).collect()
            }
        };
        pieces.join(",")
    }
}

fn field(reader: BERReader<'_, '_>) -> ASN1Result<(String, String)> {
    reader.read_sequence(|field| {
        let (key, value) = (key(&field.next().read_oid()?), field.next());
        let value = match value.lookahead_tag()? {
            TAG_BMPSTRING => value.read_bmp_string()?,
            TAG_TELETEXSTRING => value.read_tagged_der()?.value().iter().copied().map(char::from).collect(),
            _ => {
                let text = value.read_tagged_der()?.as_str().map(String::from);
                text.ok_or(yasna::ASN1Error::new(yasna::ASN1ErrorKind::Invalid))?
            }
        };
        Ok((key, value))
    })
}

fn key(id: &ObjectIdentifier) -> String {
    let word = match id.components()[..] {
        [2, 5, 4, 3] => "CN",
        [2, 5, 4, 4] => "SN",
        [2, 5, 4, 5] => "SERIALNUMBER",
        [2, 5, 4, 6] => "C",
        [2, 5, 4, 7] => "L",
        [2, 5, 4, 8] => "ST",
        [2, 5, 4, 10] => "O",
        [2, 5, 4, 11] => "OU",
        [2, 5, 4, 12] => "TITLE",
        [2, 5, 4, 42] => "GIVENNAME",
        [2, 5, 4, 43] => "INITIALS",
        [2, 5, 4, 44] => "GENERATIONQUALIFIER",
        [2, 5, 4, 65] => "PSEUDONYM",
        [1, 2, 840, 113549, 1, 9, 1] => "EMAILADDRESS",
        [0, 9, 2342, 19200300, 100, 1, 1] => "UID",
        [0, 9, 2342, 19200300, 100, 1, 25] => "DC",
        _ => return id.to_string(),
    };
    word.into()
}

/// No value can pass for several, so no two subjects have one name.
fn escape(value: &str) -> String {
    let mut text = String::new();
    for (at, byte) in value.bytes().enumerate() {
        let _ = match byte {
            b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => write!(text, "\\{}", char::from(byte)),
            b' ' if at == 0 || at + 1 == value.len() => write!(text, "\\ "),
            b'#' if at == 0 => write!(text, "\\#"),
            b' '..=b'~' => text.write_char(byte.into()),
            _ => write!(text, "\\{byte:02X}"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};

    use super::*;

    #[test]
    fn subject_is_written_as_rabbitmq_writes_it() {
        let mut request = CertificateParams::default();
        request.distinguished_name = DistinguishedName::new();
        for (id, value) in [
            (&[0, 9, 2342, 19200300, 100, 1, 25][..], DnValue::Ia5String("org".try_into().unwrap())),
            (&[2, 5, 4, 6], DnValue::PrintableString("DE".try_into().unwrap())),
            (&[2, 5, 4, 9], DnValue::BmpString("s 1".try_into().unwrap())),
            (&[2, 5, 4, 10], DnValue::TeletexString("Acme, Inc.".try_into().unwrap())),
            (&[1, 2, 840, 113549, 1, 9, 1], "a@b.c".into()),
            (&[2, 5, 4, 3], "#a=b;\"<ü>\\ ".into()),
        ] {
            request.distinguished_name.push(DnType::from_oid(id), value);
        }
        let subject = Subject::of(request.self_signed(&KeyPair::generate().unwrap()).unwrap().der()).unwrap();
        assert_eq!(
            subject.name(LoginName::Subject),
            r#"CN=\#a=b\;\"\<\C3\BC\>\\\ ,EMAILADDRESS=a@b.c,O=Acme\, Inc.,2.5.4.9=s 1,C=DE,DC=org"#
        );
        assert_eq!(subject.name(LoginName::CommonName), "#a=b;\"<ü>\\ ");
    }
}
