use anyhow::Result;

use crate::table::Row;

pub fn mcp() -> Result<Vec<Row>> {
    anyhow::bail!("it is not written yet")
}
