//! The encoding of addresses, keys and handshakes: a version byte, then tagged fields.
//!
//! A field is a tag byte, a 16-bit little-endian length and that many bytes. Readers skip tags that they
//! do not know, so a new field needs no new version.

use zerocopy::FromBytes;

use crate::error::{Error, Result};

/// Changes only when two builds can no longer talk to each other.
pub const WIRE_VERSION: u8 = 1;

const USUAL_LEN: usize = 128;

/// Builds a record.
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(USUAL_LEN);
        bytes.push(WIRE_VERSION);
        Self(bytes)
    }

    pub fn field(mut self, tag: u8, value: &[u8]) -> Self {
        let len = u16::try_from(value.len()).expect("fields are short");
        self.0.push(tag);
        self.0.extend_from_slice(&len.to_le_bytes());
        self.0.extend_from_slice(value);
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

/// A record whose version and framing have been checked.
pub struct Reader<'a> {
    what: &'static str,
    fields: &'a [u8],
}

impl<'a> Reader<'a> {
    /// `what` names the record in error messages.
    pub fn new(what: &'static str, bytes: &'a [u8]) -> Result<Self> {
        let Some((&version, fields)) = bytes.split_first() else {
            return Err(Error::Invalid(format!("the {what} is empty")));
        };
        if version != WIRE_VERSION {
            return Err(Error::Invalid(format!(
                "the {what} has wire version {version} and this build has version {WIRE_VERSION}; \
                 use the same release at both ends"
            )));
        }
        let reader = Self { what, fields };
        let mut rest = fields;
        while !rest.is_empty() {
            rest = split_field(rest).ok_or_else(|| reader.damaged())?.2;
        }
        Ok(reader)
    }

    /// The value of every field with this tag.
    pub fn all(&self, wanted: u8) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = self.fields;
        std::iter::from_fn(move || {
            let (tag, value, after) = split_field(rest)?;
            rest = after;
            Some((tag, value))
        })
        .filter_map(move |(tag, value)| (tag == wanted).then_some(value))
    }

    pub fn optional<T: FromBytes>(&self, tag: u8) -> Result<Option<T>> {
        self.all(tag).next().map(|value| T::read_from_bytes(value).map_err(|_| self.damaged())).transpose()
    }

    pub fn required<T: FromBytes>(&self, tag: u8) -> Result<T> {
        self.optional(tag)?.ok_or_else(|| self.damaged())
    }

    pub fn damaged(&self) -> Error {
        Error::Invalid(format!("the {} is cut short or damaged", self.what))
    }
}

fn split_field(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&[tag, low, high], rest) = bytes.split_first_chunk()?;
    let (value, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
    Some((tag, value, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_are_skipped() {
        let bytes = Writer::new().field(200, b"from a later release").field(1, &[7, 8]).finish();
        assert_eq!(Reader::new("key", &bytes).unwrap().required::<[u8; 2]>(1), Ok([7, 8]));
    }

    #[test]
    fn another_version_is_reported_with_both_numbers() {
        let message = Reader::new("address", &[9]).err().unwrap().to_string();
        assert!(message.contains("version 9") && message.contains("version 1"), "{message}");
    }

    #[test]
    fn no_prefix_of_a_record_yields_its_field() {
        let bytes = Writer::new().field(1, &[7; 8]).finish();
        for len in 0..bytes.len() {
            assert!(Reader::new("key", &bytes[..len]).and_then(|r| r.required::<[u8; 8]>(1)).is_err());
        }
    }
}
