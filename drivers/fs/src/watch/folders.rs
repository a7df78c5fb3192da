//! The folders that one watch has marked, by path and by mark.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::hub::Mark;

#[derive(Default)]
pub struct Folders {
    marks: BTreeMap<PathBuf, Mark>,
    paths: FxHashMap<u64, PathBuf>,
}

impl Folders {
    pub fn path_of(&self, mark: u64) -> Option<&Path> {
        self.paths.get(&mark).map(PathBuf::as_path)
    }

    pub fn insert(&mut self, path: PathBuf, mark: Mark) {
        self.paths.insert(mark.id, path.clone());
        if let Some(replaced) = self.marks.insert(path, mark) {
            self.paths.remove(&replaced.id);
        }
    }

    /// Takes out the marks at and beneath `top`.
    pub fn take(&mut self, top: &Path) -> BTreeMap<PathBuf, Mark> {
        let from_top = self.marks.range(top.to_owned()..).map(|(path, _)| path);
        let beneath: Vec<_> = from_top.take_while(|path| path.starts_with(top)).cloned().collect();
        let taken = beneath.iter().filter_map(|path| self.marks.remove_entry(path));
        taken.inspect(|(_, mark)| drop(self.paths.remove(&mark.id))).collect()
    }
}
