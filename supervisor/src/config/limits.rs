//! `limits`, of an agent and of a driver.

use agentsd_runtime::grant::Limits;
use agentsd_runtime::text::quote;
use bytesize::ByteSize;

use super::field::Field;

/// Less than this starts no program, so the unit was surely left out.
const LEAST_MEMORY: u64 = 1 << 20;

pub fn of_agent(section: Option<Field>) -> Limits {
    let Some(section) = section else { return Limits::default() };
    section.expect_keys(&["calls_per_second", "processes", "memory", "max_file_bytes"]);
    Limits {
        calls_per_second: section.get("calls_per_second").and_then(|field| field.parse(count)),
        processes: section.get("processes").and_then(|field| field.parse(count)),
        memory: section.get("memory").and_then(|field| field.parse(memory)),
        max_file_bytes: section.get("max_file_bytes").and_then(|field| field.parse(size)),
    }
}

/// The driver's memory limit, which is its only one.
pub fn of_driver(section: &Field) -> Option<u64> {
    section.expect_keys(&["memory"]);
    section.get("memory")?.parse(memory)
}

/// In the largest unit that says it exactly.
pub fn spell_size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(bits, _)| bytes > 0 && bytes.trailing_zeros() >= bits) {
        Some((bits, unit)) => format!("{}{unit}", bytes >> bits),
        None => bytes.to_string(),
    }
}

fn count(text: &str) -> Result<u64, String> {
    text.replace('_', "").parse().ok().filter(|&count| count > 0).ok_or_else(|| {
        format!("expected a whole number from 1, found {}; for no limit, remove it", quote(text))
    })
}

pub fn size(text: &str) -> Result<u64, String> {
    let size = text.replace('_', "").parse::<ByteSize>().map(|size| size.as_u64());
    size.ok().filter(|&bytes| i64::try_from(bytes).is_ok()).ok_or_else(|| {
        format!("expected a size such as 64MiB, 2GB or 200000, found {}", quote(text))
    })
}

fn memory(text: &str) -> Result<u64, String> {
    match size(text)? {
        bytes @ ..LEAST_MEMORY => {
            Err(format!("no program runs in {bytes} bytes; give a unit, as in 512MiB"))
        }
        bytes => Ok(bytes),
    }
}
