//! What holds for every file. The seed is fixed, so a failure repeats.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::tests::read;
use super::{STARTER, show};

const AWKWARD: [&str; 16] = [
    "",
    "~",
    "null",
    "no",
    "1.0",
    "0x1f",
    ".inf",
    "-",
    "--x=y",
    "<<",
    "*a",
    "a: b",
    "a #b",
    "\"\\",
    "\u{85}\u{2028}\n",
    "\u{feff}é🙂",
];
const SYNTAX: [&str; 18] = [
    "\n", "\r", "\t", " ", ": ", "- ", "? ", "[", "]", "{", "}", ",", "&a ", "*a", "<<: ", "\"",
    "|", "---\n",
];

fn word() -> impl Strategy<Value = String> + Clone {
    prop_oneof![select(&AWKWARD[..]).prop_map(str::to_owned), "[ -}]{1,6}"].boxed()
}

fn setting() -> impl Strategy<Value = Json> {
    let scalar = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<u64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        word().prop_map(Json::from),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Json::from),
            btree_map(word(), inner, 0..3).prop_map(Json::from_iter),
        ]
    })
}

/// A valid file, as a tree.
fn document() -> impl Strategy<Value = Json> {
    let calls = || subsequence(vec!["*", "fs.*", "*.list", "timer.now", "plugin.any"], 0..4);
    let path = || word().prop_map(|word| format!("x{word}"));
    let agent = (calls(), calls(), path(), vec(path(), 0..3), vec(any::<u32>(), 0..2)).prop_map(
        |(allow, deny, workspace, roots, users)| {
            json!({"allow": allow, "ask": allow.last().as_slice(), "deny": deny, "workspace": workspace, "read": roots,
                   "scopes": roots, "hide": ["**/*.pem"], "users": users})
        },
    );
    let agents = btree_map(select(&["a", "no", "007", "null", "1e3"][..]), agent, 0..3);
    (1..100_000_000_u32, path(), vec(word(), 0..3), setting(), any::<bool>(), agents).prop_map(
        |(micros, program, mut command, setting, enabled, agents)| {
            command.insert(0, program);
            let plugin = json!({"command": command, "settings": {"a": setting, "b": 1}});
            json!({
                "supervision": {"ping_timeout": format!("{}us", micros + 1000), "on_event": command},
                "drivers": {"fs": {"enabled": enabled}, "plugin": plugin},
                "agents": agents,
            })
        },
    )
}

/// The same tree in block style, with its keys in reverse order and a comment on each line.
fn respell(json: &Json, indent: &str, step: &str) -> String {
    let line = |lead: String, value| {
        format!("\n{indent}{lead}{}", respell(value, &format!("{indent}{step}"), step))
    };
    match json {
        Json::Object(map) if !map.is_empty() => map
            .iter()
            .rev()
            .map(|(key, value)| line(format!("{}:", flow(&json!(key))), value))
            .collect(),
        Json::Array(items) if !items.is_empty() => {
            items.iter().map(|it| line("-".into(), it)).collect()
        }
        scalar => format!(" {}  # why", flow(scalar)),
    }
}

fn flow(json: &Json) -> String {
    json.to_string().replace('\u{feff}', "\\ufeff")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics(text in any::<String>(), syntax in vec(select(&SYNTAX[..]), 0..24)) {
        for text in [text, syntax.concat()] {
            let _ = read(&text).map_err(|error| error.to_string());
        }
    }

    #[test]
    fn no_slip_in_a_good_file_panics(slips in vec((any::<Index>(), select(&SYNTAX[..])), 1..4)) {
        let mut text = STARTER.replace("  # ", "  ");
        for (place, slip) in slips {
            text.insert_str(place.index(text.len()), slip);
        }
        let _ = read(&text).map_err(|error| error.to_string());
    }

    #[test]
    fn respelling_keeps_the_result(
        document in document(),
        step in " {1,4}",
        start in select(&["", "\u{feff}", "---", "# title\n"][..]),
        line_end in select(&["\n", "\r\n", " \n\n"][..]),
    ) {
        let respelt = format!("{start}{}", respell(&document, "", &step)).replace('\n', line_end);
        prop_assert_eq!(read(&respelt).unwrap(), read(&flow(&document)).unwrap());
    }

    #[test]
    fn what_is_shown_loads_back(document in document()) {
        let config = read(&flow(&document)).unwrap();
        prop_assert_eq!(read(&show(&config)).unwrap(), config);
    }
}
