//! A skill: a folder with a `SKILL.md`, whose front matter says what it is for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agentsd_runtime::text::{nearest, quote};
use sha2::{Digest, Sha256};

use super::plain;
use crate::config::error::{ConfigError, Problem};
use crate::config::field::{Field, Problems};
use crate::config::{read, yaml};

const FILE: &str = "SKILL.md";
/// Each run reads all of it for the fingerprint.
const MOST_ENTRIES: usize = 10_000;
const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub folder: PathBuf,
    pub name: String,
    pub description: String,
    /// Of the names and contents of its files.
    pub sha256: String,
}

impl Skill {
    /// The first folder called `name` that is in one of `paths`, or is one.
    pub(super) fn find(name: &str, paths: &[String]) -> Result<Self, String> {
        if paths.is_empty() {
            return Err("`skills.paths` is empty; list the folders that hold the skills".into());
        }
        if name.contains('/') || name.starts_with('.') {
            return Err(format!("{} is not a skill's name; write only its folder's", quote(name)));
        }
        let places =
            paths.iter().map(Path::new).flat_map(|path| [path.join(name), path.to_owned()]);
        let mut places = places.filter(|folder| folder.ends_with(name));
        let folder = places.find(|folder| folder.join(FILE).is_file());
        let folder = folder.ok_or_else(|| not_found(name, paths))?;

        let file = folder.join(FILE);
        let summary = read(&file, "skill").map_err(|cause| vec![Problem::of_the_file(cause)]);
        let summary = summary.and_then(|text| front_matter(&plain(&text)));
        let [name, description] = summary.map_err(|mut problems| {
            problems.truncate(1);
            ConfigError::new(&file, problems).to_string()
        })?;
        let sha256 = digest(&folder)
            .map_err(|cause| format!("cannot read {}: {cause}", folder.display()))?;
        Ok(Self { folder, name, description, sha256 })
    }
}

fn not_found(name: &str, paths: &[String]) -> String {
    let folders = paths.iter().flat_map(fs::read_dir).flatten().flatten();
    let skills = folders.filter(|folder| folder.path().join(FILE).is_file());
    let names: Vec<_> = skills.filter_map(|folder| folder.file_name().into_string().ok()).collect();
    let cure = match nearest(name, names.iter().map(String::as_str)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "add its place to `skills.paths`".to_owned(),
    };
    format!("there is no {name}/{FILE} in {}; {cure}", paths.join(" or "))
}

/// The name and the description, each on one line. Other keys are the skill's own business.
fn front_matter(text: &str) -> Result<[String; 2], Vec<Problem>> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let lines: Vec<_> = text.lines().collect();
    let start = lines.iter().position(|line| !line.trim().is_empty());
    let start = start.filter(|&start| is_fence(&lines[start]));
    let end =
        start.and_then(|start| Some(start + 1 + lines[start + 1..].iter().position(is_fence)?));
    let cause = "it must begin with `name` and `description`, between two lines of `---`";
    let end = end.ok_or_else(|| vec![Problem::of_the_file(cause.into())])?;

    let document =
        yaml::parse_untagged(&lines[..end].join("\n")).map_err(|problem| vec![problem])?;
    let problems = Problems::default();
    let root = Field::root(&document, &problems);
    let summary = ["name", "description"].map(|key| {
        let words = |text: &str| Ok(text.split_whitespace().collect::<Vec<_>>().join(" "));
        let text = root.get(key).and_then(|field| field.parse(words)).unwrap_or_default();
        if text.is_empty() {
            root.refuse_lack(key, "this is missing; add it to the front matter".into());
        }
        text
    });
    Some(problems.take()).filter(|problems| !problems.is_empty()).map_or(Ok(summary), Err)
}

/// Leaves out what tools scatter: names that start with a dot, and Python's caches.
fn digest(folder: &Path) -> io::Result<String> {
    let too_much = || io::Error::other("a skill holds at most 10,000 files and 64 MiB");
    let (mut hash, mut entries, mut room) = (Sha256::new(), 0, MOST_BYTES);
    let mut left = vec![PathBuf::new()];
    while let Some(name) = left.pop() {
        let path = folder.join(&name);
        if path.is_dir() {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
            let mut names = names.take(MOST_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
            entries += names.len();
            names
                .retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != "__pycache__");
            names.sort();
            left.extend(names.into_iter().map(|inner| name.join(inner)));
        } else if path.is_file() {
            let mut bytes = Vec::new();
            File::open(path)?.take(room + 1).read_to_end(&mut bytes)?;
            room = room.checked_sub(bytes.len() as u64).ok_or_else(too_much)?;
            let text = str::from_utf8(&bytes).map(plain);
            let contents = text.as_ref().map_or(&*bytes, |text| text.trim_end().as_bytes());
            hash.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
            hash.update(Sha256::digest(contents));
        }
        if entries > MOST_ENTRIES {
            return Err(too_much());
        }
    }
    Ok(hex::encode(hash.finalize()))
}
