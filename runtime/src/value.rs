//! Types of arguments and results that plain serde would encode wrongly.

use std::borrow::Cow;
use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::wire::Payload;

/// Bytes. They travel as `bin`; a string counts as its UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Data(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// A path or a file name. It travels as a string, or as `bin` when it is not UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilePath(pub PathBuf);

/// Any MessagePack value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Any(pub rmpv::Value);

impl Any {
    /// `value` as the wire has it.
    pub fn of(value: &impl Serialize) -> crate::Result<Self> {
        Payload::of(value).decode()
    }

    pub fn decode<T: de::DeserializeOwned>(&self) -> crate::Result<T> {
        Payload::of(self).decode()
    }
}

impl<T: Into<Vec<u8>>> From<T> for Data {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl<T: Into<PathBuf>> From<T> for FilePath {
    fn from(path: T) -> Self {
        Self(path.into())
    }
}

impl<T: Into<rmpv::Value>> From<T> for Any {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

impl Default for Any {
    fn default() -> Self {
        Self(rmpv::Value::Nil)
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Deref for FilePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Serialize for FilePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.as_os_str().as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = FilePath;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a path")
            }

            fn visit_str<E>(self, text: &str) -> Result<FilePath, E> {
                Ok(text.into())
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<FilePath, E> {
                Ok(OsString::from_vec(bytes.to_vec()).into())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

macro_rules! schema_of {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema_of!(Data, { "type": "string", "format": "bytes" });
schema_of!(FilePath, { "type": "string", "format": "path" });
schema_of!(Any, {});
