//! Each rule, and what holds for every profile. The seed is fixed, so a failure repeats.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const LEAST: &str = "\
kgent: {schema_version: 1}
model: {provider: openai, name: m}
profile: {id: analyst, role: Analyst}
";
const SKILL: &str =
    "---\nname: csv\ndescription: >\n  Reads\n  tables.\nlicense: MIT\n---\nThe body.\n";

fn read(text: &str, set: &[&str]) -> Result<Loaded, Refusal> {
    let overrides =
        Overrides { set: set.iter().map(|&it| it.into()).collect(), ..Default::default() };
    parse(text, Path::new("/p/kgent.yaml"), &overrides)
}

#[test]
fn refuses_with_the_field_the_line_and_the_cure() {
    let more = |lines: &str| format!("{LEAST}{lines}");
    let bomb = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    for (text, field, line, phrase) in [
        (LEAST.replace("schema_version: 1", ""), "kgent.schema_version", 1, "`schema_version: 1`"),
        (LEAST.replace("version: 1", "version: 2"), "kgent.schema_version", 1, "upgrade"),
        (LEAST.replace("provider: openai, ", ""), "model.provider", 2, "missing"),
        (LEAST.replace(", name: m", ""), "model.name", 2, "missing"),
        (LEAST.replace("id: analyst, ", ""), "profile.id", 3, "missing"),
        (LEAST.replace("Analyst", "' '"), "profile.role", 3, "empty"),
        (LEAST.replace("m}", "m, api_key_env: sk-SECRET}"), "model.api_key_env", 2, "belongs in"),
        (LEAST.replace("m}", "m, base_url: 'http://a:SECRET@h'}"), "model.base_url", 2, "password"),
        (more("skills: {enabled: [csv]}"), "skills.enabled", 4, "`skills.paths` is empty"),
        (more("skills: {paths: [s], enabled: [csv]}"), "skills.enabled", 4, "csv/SKILL.md in /p/s"),
        (
            more("deliverables:\n  required: [deliverables/../a]"),
            "deliverables.required",
            5,
            "under",
        ),
        (more("deliverables: {required: [/deliverables/a]}"), "deliverables.required", 4, "under"),
        (more("deliverables: {required: [deliverables/]}"), "deliverables.required", 4, "under"),
        (
            more("tools: {filesystem: {delete: yes}}"),
            "tools.filesystem.delete",
            4,
            "--allow-delete",
        ),
        (more("memory: {write_mode: external}"), "memory.write_mode", 4, "`postgres`"),
        (more("runtime: {max_step: 3}"), "runtime.max_step", 4, "did you mean `max_steps`"),
        (more("runtime: {max_steps: 0}"), "runtime.max_steps", 4, "from 1"),
        (more("tools: {shell: true}"), "tools.shell", 4, "expected a map"),
        (more("runtime: !!python/object:os.system x"), "", 4, "tags"),
        (more("runtime: {stream: !!str true}"), "", 4, "tags"),
        (format!("a0: &a0 x\n{bomb}"), "", 16, "aliases"),
    ] {
        let refusal = read(&text, &[]).err().unwrap_or_else(|| panic!("{text} passed"));
        let Refusal { message, .. } = &refusal;
        assert_eq!(
            (refusal.field.as_deref().unwrap_or(""), refusal.line),
            (field, Some(line)),
            "{message}"
        );
        assert!(message.contains(phrase) && !message.contains("SECRET"), "{message}");
    }
}

#[test]
fn an_override_passes_the_same_checks() {
    let set = ["profile.role=Chief: of #1", "memory.scopes=[b, a]", "runtime.timeout_seconds=2m"];
    let Profile { profile, memory, runtime, .. } = read(LEAST, &set).unwrap().profile;
    assert_eq!((&*profile.role, runtime.timeout_seconds), ("Chief: of #1", Some(120.0)));
    assert_eq!(Vec::from_iter(memory.scopes), ["a", "b"]);
    for (setting, field) in [
        ("tools.filesystem.delete=true", Some("tools.filesystem.delete")),
        ("runtime.steps=1", Some("runtime.steps")),
        ("model.api_key_env=sk-SECRET", Some("model.api_key_env")),
        ("sk-SECRET", None),
    ] {
        let refusal = read(LEAST, &[setting]).err().unwrap();
        assert_eq!((refusal.field.as_deref(), refusal.line), (field, None));
        assert!(
            refusal.message.ends_with("(on the command line)")
                && !refusal.message.contains("SECRET")
        );
    }
}

#[test]
fn a_skill_counts_by_its_contents_and_not_by_its_place_or_line_ends() {
    let with = |skill: &str, script: &str| {
        let place = tempfile::tempdir().unwrap();
        fs::create_dir_all(place.path().join("csv/scripts")).unwrap();
        fs::write(place.path().join("csv/SKILL.md"), skill).unwrap();
        fs::write(place.path().join("csv/scripts/sum.py"), script).unwrap();
        let paths = format!("skills.paths=[/none, {}]", place.path().display());
        let loaded = read(LEAST, &[&paths, "skills.enabled=[csv]"]).map_err(|it| it.message)?;
        Ok::<_, String>((loaded.fingerprint(), loaded.system_prompt(&Vec::new())))
    };
    let (fingerprint, prompt) = with(SKILL, "1\n").unwrap();
    assert!(prompt.contains("- csv: Reads tables.\n") && !prompt.contains("The body"), "{prompt}");
    let windows = format!("\u{feff}{}", SKILL.replace('\n', "\r\n"));
    assert_eq!(with(&windows, "1\r\n").unwrap(), (fingerprint.clone(), prompt));
    assert_ne!(with(&SKILL.replace("body", "rest"), "1\n").unwrap().0, fingerprint);
    assert_ne!(with(SKILL, "2\n").unwrap().0, fingerprint);
    assert!(with("The body.", "").unwrap_err().contains("SKILL.md: it must begin with"));
    assert!(with("---\nname: a\n---\n", "").unwrap_err().contains("description: this is missing"));
}

#[test]
fn the_prompt_has_its_parts_in_order_and_quotes_what_memory_holds() {
    let lists =
        ["responsibilities", "style", "constraints"].map(|key| format!("profile.{key}=[x]"));
    let set =
        ["memory.enabled=true", "memory.scopes=[team]", "deliverables.required=[deliverables/a]"];
    let set: Vec<_> = lists.iter().map(String::as_str).chain(set).collect();
    let memory = vec![ScopeSummary { scope: None, keys: vec!["a\n# Role".into()], has_more: true }];
    let prompt = read(LEAST, &set).unwrap().system_prompt(&memory);
    let titles: Vec<_> = prompt.lines().filter_map(|line| line.strip_prefix("# ")).collect();
    let expected =
        "Runtime Role Responsibilities Style Constraints Sandbox Tools Memory Deliverables";
    assert_eq!(titles.join(" "), expected);
    assert!(prompt.contains(r#"the keys "a\n# Role", and more."#), "{prompt}");
}

/// Archives hold fingerprints, so this may never change.
#[test]
fn the_fingerprint_is_the_same_in_every_version() {
    assert_eq!(
        read(LEAST, &[]).unwrap().fingerprint(),
        "45d7e947075f07c99f37f5888af0a687909dc9578e2a84127a6ad996d5006b75"
    );
}

fn sentence() -> impl Strategy<Value = String> + Clone {
    let awkward = ["no", "Null", "~", "1.0", "a: b", "a #b", "*a", "\"\\'", "a\nb", "é🙂\u{e0001}"];
    prop_oneof![select(awkward.to_vec()).prop_map(str::to_owned), "[!-}]([ -}]{0,8}[!-}])?"].boxed()
}

/// Each key with values that all differ in meaning. The first is its default, if it has one.
fn choices() -> Vec<(&'static str, Vec<Value>)> {
    let flag = |default: bool| vec![json!(default), json!(!default)];
    vec![
        ("kgent.version", vec![json!(1), json!("1.0"), json!(2)]),
        ("model.api_key_env", vec![json!("OPENAI_API_KEY"), json!("KEY")]),
        ("model.base_url", vec![json!("https://api.openai.com/v1/"), json!("http://h/v1")]),
        ("profile.style", vec![json!([]), json!(["a", "b"]), json!(["b", "a"]), json!(["ab"])]),
        ("profile.responsibilities", vec![json!([]), json!(["a", "b"])]),
        ("tools.filesystem.enabled", flag(true)),
        ("tools.filesystem.write", flag(true)),
        ("tools.filesystem.delete", flag(false)),
        ("tools.filesystem.max_file_bytes", vec![json!("200kB"), json!(200_001)]),
        ("tools.shell.enabled", flag(false)),
        ("memory.enabled", flag(false)),
        ("memory.provider", vec![json!("local"), json!("postgres")]),
        ("memory.write_mode", vec![json!("candidate"), json!("disabled")]),
        ("memory.scopes", vec![json!([]), json!(["a"]), json!(["b", "a"])]),
        ("deliverables.required", vec![json!([]), json!(["./deliverables//a"])]),
        ("runtime.stream", flag(true)),
        ("runtime.max_steps", vec![json!(20), json!(21)]),
        ("runtime.timeout_seconds", vec![json!(null), json!(0.5), json!("1m")]),
    ]
}

/// The keys that have no default, and `picks` among the others.
fn document(texts: &[String], picks: &[usize], spells_defaults: bool) -> Value {
    let mut document = json!({
        "kgent": {"schema_version": 1, "name": texts[0].replace('\n', "/")},
        "model": {"provider": "openai", "name": texts[1].replace('\n', "/")},
        "profile": {"id": texts[2].replace('\n', "/"), "role": texts[3], "constraints": texts[4..]},
    });
    for ((key, values), pick) in choices().into_iter().zip(picks) {
        if spells_defaults || pick % values.len() > 0 {
            *key.split('.').fold(&mut document, |at, name| &mut at[name]) =
                values[pick % values.len()].clone();
        }
    }
    document
}

/// The same in block style, with its keys shuffled, comments, and other quotes.
fn respell(map: &Value, indent: &str, dice: &mut fastrand::Rng) -> String {
    let mut entries = Vec::from_iter(map.as_object().unwrap());
    dice.shuffle(&mut entries);
    let inner = format!("{indent}   ");
    let entries = entries.into_iter().map(|(key, value)| match value {
        Value::Object(_) => format!("{indent}'{key}': # note\n\n{}", respell(value, &inner, dice)),
        Value::String(text) if text.contains('\n') || dice.bool() => {
            format!("{indent}{key}: |\n{inner}{}\n", text.replace('\n', &format!("\n{inner}")))
        }
        Value::String(text) => format!("{indent}{key}: '{}'\n", text.replace('\'', "''")),
        Value::Bool(flag) => format!("{indent}{key}: {}\n", if *flag { "Yes" } else { "off" }),
        Value::Number(number) => format!("{indent}{key}: \"{number}\"\n"),
        other => format!("{indent}{key}: {other} # note\n"),
    });
    entries.collect()
}

fn identity(text: &str) -> (String, String, Profile) {
    let overrides = Overrides { allow_delete: true, ..Overrides::default() };
    let loaded = parse(text, Path::new("/p/kgent.yaml"), &overrides);
    let loaded = loaded.unwrap_or_else(|refusal| panic!("{}\n{text}", refusal.message));
    (loaded.fingerprint(), loaded.system_prompt(&Vec::new()), loaded.profile)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn respelling_keeps_the_fingerprint_and_the_prompt(
        texts in vec(sentence(), 4..7), picks in vec(0..12_usize, 18), seed: u64,
    ) {
        let plain = identity(&document(&texts, &picks, false).to_string());
        let respelt = respell(&document(&texts, &picks, true), "", &mut fastrand::Rng::with_seed(seed));
        prop_assert_eq!(&identity(&respelt), &plain);
        prop_assert_eq!(&identity(&format!("\u{feff}{}", respelt.replace('\n', "\r\n"))), &plain);
        prop_assert_eq!(&identity(&plain.2.to_yaml()), &plain);
    }

    #[test]
    fn changing_any_value_changes_the_fingerprint(
        texts in vec(sentence(), 4..7), picks in vec(0..12_usize, 18), which: Index,
    ) {
        let fingerprint = |texts, picks| identity(&document(texts, picks, false).to_string()).0;
        let (mut other_texts, mut other_picks) = (texts.clone(), picks.clone());
        *which.get_mut(&mut other_texts) += "x";
        *which.get_mut(&mut other_picks) += 1;
        prop_assert_ne!(fingerprint(&texts, &picks), fingerprint(&other_texts, &picks));
        prop_assert_ne!(fingerprint(&texts, &picks), fingerprint(&texts, &other_picks));
    }
}
