//! Makes a command mean to the daemon what it means here, in another folder with another `PATH`.
//! Links stay as they are, or a virtual environment's `python` would lose that environment.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agentsd_runtime::text::quote;

use crate::cli::failure::{Failure, Outcome};
use crate::disk::find_program;

pub fn absolute(words: &[String]) -> Outcome<Vec<String>> {
    let here =
        env::current_dir().map_err(|cause| Failure::io("cannot tell this folder", &cause))?;
    absolute_from(words, &here, &env::var_os("PATH").unwrap_or_default())
}

fn absolute_from(words: &[String], here: &Path, search: &OsStr) -> Outcome<Vec<String>> {
    let Some((program, arguments)) = words.split_first() else { return Ok(Vec::new()) };
    let mut command = vec![text(&locate(program, here, search)?)?];
    // These words are ours, even in a folder that has a file called `run`.
    let own = arguments.starts_with(&["driver".to_owned(), "run".to_owned()]);
    for word in arguments {
        let path = here.join(word);
        // A bare word that names a folder is more often a module, as in `python -m weather`.
        let is_path = path.is_file() || path.is_dir() && (word.contains('/') || word == ".");
        command.push(if is_path && !own { text(&path)? } else { word.clone() });
    }
    Ok(command)
}

fn locate(program: &str, here: &Path, search: &OsStr) -> Outcome<PathBuf> {
    if program.contains('/') {
        return Ok(here.join(program));
    }
    find_program(program, search, here).ok_or_else(|| {
        let program = quote(program);
        Failure::failed(format!("{program} is not on PATH; for a file here, start it with ./"))
    })
}

fn text(path: &Path) -> Outcome<String> {
    let tidy = path.components().collect::<PathBuf>().into_os_string().into_string();
    tidy.map_err(|path| Failure::usage(format!("the path {} is not UTF-8", path.display())))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn paths_become_absolute_and_links_stay() {
        let here = tempfile::tempdir().unwrap();
        let at = |name: &str| here.path().join(name);
        fs::create_dir(at("bin")).unwrap();
        std::os::unix::fs::symlink("/bin/sh", at("bin/python")).unwrap();
        fs::write(at("run"), "").unwrap();
        let resolve = |line: &str| {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let command = absolute_from(&words, here.path(), "/nowhere:bin".as_ref());
            command.map(|words| words.join(" ").replace(here.path().to_str().unwrap(), "HERE"))
        };
        assert_eq!(resolve("python -u run new").unwrap(), "HERE/bin/python -u HERE/run new");
        assert_eq!(resolve("./x -m bin ./bin").unwrap(), "HERE/x -m bin HERE/bin");
        assert_eq!(resolve("/a/agentsd driver run fs").unwrap(), "/a/agentsd driver run fs");
        assert!(resolve("run").unwrap_err().message.contains("not on PATH"));
    }
}
