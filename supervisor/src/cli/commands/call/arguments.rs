//! From the words after a call's name to the map of its arguments.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::RESULT_DATA;
use agentsd_runtime::wire::{CallSpec, Payload};
use rmpv::Value;

use super::upload::Upload;
use super::{DATA, convert};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::schema::{self, Type};

/// What fits in the call's own frame, beside a long path.
const LARGEST_VALUE: usize = RESULT_DATA - (16 << 10);

/// One `key=value`, as it was typed.
#[derive(Debug)]
pub struct Written<'a> {
    key: &'a str,
    is_json: bool,
    source: Source<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source<'a> {
    Word(&'a [u8]),
    File(&'a OsStr),
    StandardInput,
}

pub struct Request {
    pub arguments: Payload,
    /// The `data` that was too large to go with the other arguments.
    pub upload: Option<Upload>,
}

pub fn parse(words: &[OsString]) -> Outcome<Vec<Written<'_>>> {
    let mut all: Vec<Written> = Vec::new();
    for word in words {
        let written = parse_one(word.as_bytes()).ok_or_else(|| {
            let word = quote(&word.to_string_lossy());
            Failure::usage(format!("{word} is no argument; write key=text, key:=json or key=@file"))
        })?;
        if all.iter().any(|other| other.key == written.key) {
            return Err(Failure::usage(format!("{} is given twice", quote(written.key))));
        }
        if [&written].into_iter().chain(&all).filter(|it| it.reads_input()).count() > 1 {
            return Err(Failure::usage("only one argument can read standard input"));
        }
        all.push(written);
    }
    Ok(all)
}

fn parse_one(word: &[u8]) -> Option<Written<'_>> {
    let equals = word.iter().position(|&byte| byte == b'=')?;
    let key = str::from_utf8(&word[..equals]).ok()?;
    let (key, is_json) = key.strip_suffix(':').map_or((key, false), |key| (key, true));
    let source = match &word[equals + 1..] {
        b"@-" => Source::StandardInput,
        text @ [b'@', b'@', ..] => Source::Word(&text[1..]),
        [b'@', path @ ..] => Source::File(OsStr::from_bytes(path)),
        text => Source::Word(text),
    };
    (!key.is_empty()).then_some(Written { key, is_json, source })
}

pub fn build(written: Vec<Written>, spec: &CallSpec) -> Outcome<Request> {
    let root = spec.schema.as_ref().unwrap_or_default();
    let schema_of = |key: &str| root["properties"].get(key);
    // An unknown key may be a misspelt `data`, which the driver explains better.
    let known_and_not_data = |it: &Written| it.key != DATA && schema_of(it.key).is_some();
    if spec.paced_upload && schema_of(DATA).is_some() && written.iter().all(known_and_not_data) {
        let name = &spec.name;
        return Err(Failure::usage(format!("{name} needs data=TEXT, data=@FILE or data=@-")));
    }

    let (mut entries, mut upload) = (Vec::new(), None);
    for argument in written {
        let Written { key, is_json, .. } = argument;
        let refuse = |cause| Failure::usage(format!("{}: {cause}", quote(key)));
        let types = schema_of(key).map(|part| schema::types(part, root)).unwrap_or_default();
        let (bytes, rest) = argument.read().map_err(refuse)?;
        match rest {
            None if is_json => entries.push((key, convert::json(&bytes, &types).map_err(refuse)?)),
            None => entries.push((key, convert::text(bytes, &types).map_err(refuse)?)),
            Some(rest)
                if spec.paced_upload && key == DATA && types.contains(&Type::Bytes) && !is_json =>
            {
                upload = Some(Upload::new(io::Cursor::new(bytes).chain(rest)));
            }
            Some(_) => {
                let cause = format!("too_large: {} is more than a call's 16 MiB", quote(key));
                return Err(Failure::failed(cause));
            }
        }
    }
    let map = Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect());
    Ok(Request { arguments: Payload::of(&map), upload })
}

type Reader = Box<dyn Read + Send>;

impl Written<'_> {
    fn reads_input(&self) -> bool {
        self.source == Source::StandardInput
    }

    /// The value's bytes; or, if it is too large, the first of them and where the rest are.
    fn read(&self) -> Result<(Vec<u8>, Option<Reader>), String> {
        let (name, mut reader): (_, Reader) = match self.source {
            Source::Word(bytes) => return Ok((bytes.to_vec(), None)),
            Source::StandardInput => ("standard input".into(), Box::new(io::stdin())),
            Source::File(path) => {
                let (key, name) = (self.key, path.to_string_lossy());
                let file = File::open(path).map_err(|cause| {
                    format!(
                        "cannot read {name}: {cause}; for the text itself, write {key}=@@{name}"
                    )
                })?;
                (name, Box::new(file))
            }
        };
        let mut bytes = Vec::new();
        let read = reader.by_ref().take(LARGEST_VALUE as u64 + 1).read_to_end(&mut bytes);
        let length = read.map_err(|cause| format!("cannot read {name}: {cause}"))?;
        Ok((bytes, (length > LARGEST_VALUE).then_some(reader)))
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::syscalls::{self, fs};

    use super::*;
    use crate::cli::json;

    fn request(line: &str) -> Outcome<Request> {
        let mut words = line.split(' ');
        let name = words.next().unwrap();
        let spec = syscalls::all().into_iter().map(|entry| entry.spec).find(|it| it.name == name);
        let words: Vec<_> = words.map(OsString::from).collect();
        build(parse(&words)?, &spec.unwrap_or_default())
    }

    #[test]
    fn converts_by_the_schemas_of_the_table() {
        for (line, expected) in [
            ("fs.read path=7 length=7 stream=yes", r#"{"path":"7","length":7,"stream":true}"#),
            ("fs.write path=a dta=x=y", r#"{"path":"a","dta":"x=y"}"#),
            ("memory.write key=null value=1 ttl=0.5", r#"{"key":"null","value":"1","ttl":0.5}"#),
            ("memory.write key= value:=[1] ttl=null", r#"{"key":"","value":[1],"ttl":null}"#),
            ("timer.next expr=@@daily after=1800000000", r#"{"expr":"@daily","after":1800000000}"#),
            ("timer.once at=2027-01-01T00:00:00Z", r#"{"at":"2027-01-01T00:00:00Z"}"#),
            (r#"sys.replace command=["a"]"#, r#"{"command":["a"]}"#),
            ("weather.today days=3 hours:=3", r#"{"days":"3","hours":3}"#),
        ] {
            let arguments = request(line).unwrap().arguments;
            assert_eq!(json::from_payload(&arguments).to_string(), expected);
        }
    }

    #[test]
    fn bad_words_get_the_cause_and_the_cure() {
        for (line, expected) in [
            ("fs.read a.txt", "`a.txt` is no argument; write key=text"),
            ("fs.read =a", "`=a` is no argument"),
            ("fs.read path=a path=b", "`path` is given twice"),
            ("fs.read offset=ten", "`offset`: expected integer, found `ten`"),
            ("fs.write path=a", "fs.write needs data="),
            ("fs.write path=@- data=@-", "only one argument can read standard input"),
            ("memory.write value:={a}", "`value`: this is not JSON"),
            ("timer.cron expr=@daily", "write expr=@@daily"),
            ("memory.write value=@/dev/zero", "`value` is more than a call's 16 MiB"),
        ] {
            let message = request(line).err().unwrap().message;
            assert!(message.contains(expected), "{line}: {message}");
        }
    }

    #[test]
    fn data_goes_with_the_call_if_it_fits_and_as_an_upload_if_not() {
        let small = request("fs.write path=a data=@/dev/null").unwrap();
        assert_eq!(small.arguments.decode::<fs::Write>().unwrap().data, Some("".into()));
        assert!(small.upload.is_none());
        let large = request("fs.write path=a data=@/dev/zero").unwrap();
        assert!(large.arguments.get(DATA).is_none() && large.upload.is_some());
    }
}
