//! As much of the D-Bus wire format as a call and its reply need, little-endian.

use anyhow::{Context, Result};

// Kinds of message.
pub const METHOD_CALL: u8 = 1;
pub const METHOD_RETURN: u8 = 2;
pub const SIGNAL: u8 = 4;

// Fields of a header.
const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
pub const REPLY_SERIAL: u8 = 5;
pub const DESTINATION: u8 = 6;
pub const SENDER: u8 = 7;
const SIGNATURE: u8 = 8;

/// 16 fixed bytes, and then fields that each start on a multiple of 8.
pub struct Header(Vec<u8>);

impl Header {
    pub fn new(kind: u8) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend([b'l', kind, 0, 1]);
        bytes.resize(16, 0);
        Self(bytes)
    }

    pub fn field(mut self, code: u8, type_code: u8, value: &[u8]) -> Self {
        self.align();
        self.0.extend([code, 1, type_code, 0]);
        self.0.extend(value);
        self
    }

    pub fn with_body(self, signature: &str, body: &[u8]) -> Vec<u8> {
        let signature = [&length(signature.len())[..1], signature.as_bytes(), &[0]].concat();
        let mut header = self.field(SIGNATURE, b'g', &signature);
        let fields = length(header.0.len() - 16);
        header.0[4..8].copy_from_slice(&length(body.len()));
        header.0[12..16].copy_from_slice(&fields);
        header.align();
        header.0.extend(body);
        header.0
    }

    fn align(&mut self) {
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }
}

/// On the object and the interface that are named after `destination`.
pub fn method_call(destination: &str, member: &str) -> Header {
    Header::new(METHOD_CALL)
        .field(PATH, b'o', &string(&format!("/{}", destination.replace('.', "/"))))
        .field(INTERFACE, b's', &string(destination))
        .field(MEMBER, b's', &string(member))
        .field(DESTINATION, b's', &string(destination))
}

/// Its value, still encoded.
pub fn find_field(mut fields: &[u8], wanted: u8) -> Result<&[u8]> {
    loop {
        let &[code, _, type_code, _, a, b, c, d] = fields.first_chunk().context("no such field")?;
        let end = match type_code {
            b'u' => 8,
            b'g' => 6 + usize::from(a),
            _ => 9 + usize::try_from(u32::from_le_bytes([a, b, c, d]))?,
        };
        if code == wanted {
            return fields.get(4..end).context("a field is cut short");
        }
        fields = fields.get(end.next_multiple_of(8)..).unwrap_or_default();
    }
}

pub fn string(text: &str) -> Vec<u8> {
    [&length(text.len())[..], text.as_bytes(), &[0]].concat()
}

fn length(bytes: usize) -> [u8; 4] {
    u32::try_from(bytes).unwrap_or(u32::MAX).to_le_bytes()
}
