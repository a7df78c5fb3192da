//! What a store says about itself, so that a driver never works on a file it does not understand.

use std::path::Path;

use redb::{ReadTransaction, ReadableTable, WriteTransaction};

use super::receipts::RECEIPTS;
use super::{Failure, Outcome, Table, get, put};
use crate::Error;

/// The store's name → the version of its format.
const FORMAT: Table = Table::new("format");

#[derive(Clone, Copy)]
pub struct Format {
    /// The file is `NAME.redb`.
    pub name: &'static str,
    /// Raise it for a change that the previous version would misread.
    pub version: u32,
    pub tables: &'static [Table],
}

/// Brings a store of any earlier format, whose version it is given, to the present one. The tables
/// exist by then. A start waits for it, so long work is for it to note down and for upkeep to do.
pub type Upgrade = fn(&WriteTransaction, u32) -> Outcome<()>;

impl Format {
    pub(super) fn lay_out(&self, transaction: &WriteTransaction) -> Outcome<()> {
        for table in self.all_tables() {
            transaction.open_table(table)?;
        }
        put(&mut transaction.open_table(FORMAT)?, self.name.as_bytes(), &self.version)
    }

    /// Gives the store's version, if that is an earlier one.
    pub(super) fn check(&self, snapshot: &ReadTransaction, path: &Path) -> Outcome<Option<u32>> {
        let Self { name, version: known, .. } = *self;
        match get::<u32>(&snapshot.open_table(FORMAT)?, name.as_bytes())? {
            Some(found) if found == known => {}
            Some(found) if (1..known).contains(&found) => return Ok(Some(found)),
            Some(found) if found > known => {
                return Err(Failure::Refused(Error::conflict(format!(
                    "{} has format {found}, newer than this driver's format {known}; run the \
                     agentsd that wrote it, or put an older backup in its place",
                    path.display()
                ))));
            }
            _ => return Err(Failure::Damaged(format!("it is not a {name} store"))),
        }
        for table in self.all_tables() {
            snapshot.open_table(table)?.first()?;
        }
        Ok(None)
    }

    fn all_tables(&self) -> impl Iterator<Item = Table> {
        self.tables.iter().copied().chain([RECEIPTS])
    }
}
