//! What an earlier process of a driver left with the supervisor. That may have been a newer version.

use std::os::fd::OwnedFd;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Any, Error, Result};

/// What [`Supervisor::keep`](super::Supervisor::keep) was given.
#[derive(Debug)]
pub struct Kept {
    pub value: Any,
    pub descriptors: Vec<OwnedFd>,
}

impl Kept {
    /// Decodes a map whose `format` is at most `known`. `what` names it in a refusal.
    pub fn read<T: DeserializeOwned>(&self, what: &str, known: u32) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        Self::check_format(what, self.value.decode::<Versioned>()?.format, known)?;
        self.value.decode()
    }

    pub fn check_format(what: &str, format: u32, known: u32) -> Result<()> {
        if format <= known {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "a newer driver left {what} in format {format}, and this one knows {known}; run that \
             driver, or restart the daemon"
        )))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_newer_format_is_refused_whatever_its_shape() {
        let value = Any::of(&BTreeMap::from([("format", 2)])).unwrap();
        let kept = Kept { value, descriptors: Vec::new() };
        assert_eq!(kept.read::<BTreeMap<String, u32>>("it", 2).unwrap()["format"], 2);
        assert!(kept.read::<String>("it", 1).unwrap_err().message.contains("a newer driver"));
    }
}
