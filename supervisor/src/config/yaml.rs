//! YAML as a tree that remembers where each part was written.
//!
//! A scalar stays text until its key says what it should be, so `[sleep, 1.50]` keeps its zero and
//! an agent may be called `no`.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use agentsd_runtime::text::quote;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use super::error::{Position, Problem};

/// Leaves `settings` well within the nesting that a frame may have.
const DEEPEST: usize = 32;

/// Bytes of text, with aliases written out. A few nested aliases could otherwise mean gigabytes.
const HEAVIEST: usize = 4 << 20;
const WEIGHT_OF_A_NODE: usize = 32;

/// Cloning shares the children.
#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
    weight: usize,
    height: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar { text: Rc<str>, quoted: bool },
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Rc<str>,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, quoted: false }
            if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn new(at: Position, value: Value) -> Self {
        let add = |(weight, height): (usize, usize), child: &Node, key: usize| {
            (weight + child.weight + key, height.max(child.height + 1))
        };
        let (weight, height) = match &value {
            Value::Scalar { text, .. } => (text.len(), 0),
            Value::List(items) => items.iter().fold((0, 0), |sum, item| add(sum, item, 0)),
            Value::Map(entries) => {
                entries.iter().fold((0, 0), |sum, entry| add(sum, &entry.value, entry.key.len()))
            }
        };
        Self { at, value, weight: weight + WEIGHT_OF_A_NODE, height }
    }
}

/// The one document in `text`. With none, a null.
pub fn parse(text: &str) -> Result<Node, Problem> {
    read(text, true)
}

/// Likewise, but not even `!!str` passes.
pub fn parse_untagged(text: &str) -> Result<Node, Problem> {
    read(text, false)
}

fn read(text: &str, takes_str_tag: bool) -> Result<Node, Problem> {
    let text = text.trim_start_matches('\u{feff}');
    // The parser would take a NUL for the end of the file, and drop the rest unseen.
    if let Some((line, content)) = text.lines().enumerate().find(|(_, line)| line.contains('\0')) {
        let column = content.chars().take_while(|&c| c != '\0').count() + 1;
        let at = Position { line: line + 1, column };
        return Err(Problem::at(at, "this is a NUL byte; save the file as UTF-8 text"));
    }
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { text, parser, takes_str_tag, anchors: HashMap::new(), aliased: 0 };
    let nothing = Value::Scalar { text: "".into(), quoted: false };
    let mut document = Node::new(Position { line: 1, column: 1 }, nothing);
    while let Some(node) = reader.node(0)? {
        if document.is_null() {
            document = node;
        } else if !node.is_null() {
            let cause = "a second document starts here; remove the `---` above";
            return Err(Problem::at(node.at, cause));
        }
    }
    Ok(document)
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    takes_str_tag: bool,
    anchors: HashMap<usize, Node>,
    /// The weight of all aliases so far.
    aliased: usize,
}

impl Reader<'_> {
    /// The next node, or `None` at the end of what holds it.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Problem> {
        let (event, at) = loop {
            match self.parser.next_event().transpose().map_err(|e| self.explain(&e))? {
                None | Some((Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd, _)) => {
                    return Ok(None);
                }
                Some((Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _)) => {}
                Some((event, span)) => break (event, position(&span.start)),
            }
        };
        check_depth(at, depth)?;
        let (anchor, value) = match event {
            Event::Alias(anchor) => return self.alias(anchor, at, depth).map(Some),
            Event::Scalar(text, style, anchor, None) => {
                (anchor, Value::Scalar { text: text.into(), quoted: style != ScalarStyle::Plain })
            }
            Event::Scalar(text, _, anchor, Some(tag))
                if self.takes_str_tag && tag.is_yaml_core_schema() && tag.suffix == "str" =>
            {
                (anchor, Value::Scalar { text: text.into(), quoted: true })
            }
            Event::SequenceStart(anchor, None) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (anchor, Value::List(items.collect::<Result<_, _>>()?))
            }
            Event::MappingStart(anchor, None) => (anchor, Value::Map(self.entries(depth + 1)?)),
            _ => {
                let cause = "tags are not supported; put a value that starts with `!` in quotes";
                return Err(Problem::at(at, cause));
            }
        };
        let node = Node::new(at, value);
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Node, Problem> {
        let node = self.anchors.get(&anchor);
        let node = node.ok_or_else(|| Problem::at(at, "this alias is inside its own anchor"))?;
        check_depth(at, depth + node.height)?;
        self.aliased += node.weight;
        if self.aliased > HEAVIEST {
            return Err(Problem::at(at, "the aliases up to here stand for more than 4 MiB"));
        }
        Ok(node.clone())
    }

    fn entries(&mut self, depth: usize) -> Result<Rc<[Entry]>, Problem> {
        let (mut entries, mut merged, mut keys) = (Vec::<Entry>::new(), Vec::new(), HashSet::new());
        while let Some(Node { at, value: key, .. }) = self.node(depth)? {
            let Value::Scalar { text: key, quoted } = key else {
                return Err(Problem::at(at, "a key must be a name, not a list or a map"));
            };
            let Some(value) = self.node(depth)? else { break };
            if &*key == "<<" && !quoted {
                merged.extend(entries_to_merge(&value)?);
            } else if keys.insert(key.clone()) {
                entries.push(Entry { key, at, value });
            } else {
                let first = entries.iter().find(|entry| entry.key == key).map_or(at, |e| e.at);
                let (key, line) = (quote(&key), first.line);
                let cause = format!("{key} is a duplicate of the key on line {line}; keep one");
                return Err(Problem::at(at, cause));
            }
        }
        entries.extend(merged.into_iter().filter(|entry| keys.insert(entry.key.clone())));
        Ok(entries.into())
    }

    fn explain(&self, error: &ScanError) -> Problem {
        let at = position(error.marker());
        let line = self.text.lines().nth(at.line.saturating_sub(1)).unwrap_or_default();
        // The parser stumbles over one of these only on the line after it.
        let no_break = self.text.lines().take(at.line).position(|line| line.contains('\u{a0}'));
        let cure = if line.trim_start_matches(' ').starts_with('\t') {
            "; indent with spaces, not tabs"
        } else if line.starts_with("```") {
            "; remove the Markdown fence"
        } else if line.chars().nth(at.column - 1) == Some('*') {
            "; put a pattern that starts with `*` in quotes"
        } else {
            &no_break.map_or_else(String::new, |index| {
                format!("; line {} has a no-break space, so type a plain one there", index + 1)
            })
        };
        Problem::at(at, format!("this is not valid YAML: {}{cure}", error.info()))
    }
}

fn entries_to_merge(node: &Node) -> Result<Vec<Entry>, Problem> {
    match &node.value {
        Value::Map(entries) => Ok(entries.to_vec()),
        Value::List(maps) => {
            Ok(maps.iter().map(entries_to_merge).collect::<Result<Vec<_>, _>>()?.concat())
        }
        Value::Scalar { .. } => Err(Problem::at(node.at, "`<<` takes a map, or a list of maps")),
    }
}

fn check_depth(at: Position, depth: usize) -> Result<(), Problem> {
    if depth > DEEPEST {
        return Err(Problem::at(at, format!("this is nested more than {DEEPEST} deep")));
    }
    Ok(())
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
