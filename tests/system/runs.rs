//! `agentsd run` and `agentsd runs`. The gateway is tested with the real SDKs, in
//! `runtime/python/tests/with_sdks`.

mod endings;
mod memory;
mod profiles;
mod reach;

use agentsd_tests::{Ran, Running, Site};
use serde_json::Value;

const KEY: &str = "sk-0123456789abcdef";
/// No test here makes a request.
const PROFILE: &str = "\
kgent: {name: analyst, schema_version: 1}
model: {provider: openai, name: some-model, api_key_env: MODEL_KEY, base_url: 'http://127.0.0.1:1'}
profile: {id: analyst, role: Financial analyst}
";
/// `call` makes a call, and `try NAME COMMAND…` prints the name if the command succeeds.
const PRELUDE: &str = r#"agentsd=$1
call() { "$agentsd" call "$@"; }
try() { name=$1; shift; if ("$@") >/dev/null 2>&1; then printf '%s ' "$name"; fi; }
"#;

/// `agentsd run` with the site's profile and these further words.
fn start(site: &Site, words: &str) -> Running {
    if !site.path("kgent.yaml").exists() {
        site.write("kgent.yaml", PROFILE);
    }
    let mut command = site.command(&format!("run --json --prompt 'Do it' {words}"));
    command.env("MODEL_KEY", KEY);
    Running::spawn(command)
}

fn start_script(site: &Site, options: &str, script: &str) -> Running {
    site.write("job.sh", format!("{PRELUDE}{script}"));
    start(site, &format!("{options} -- sh job.sh $AGENTSD"))
}

/// A run that has ended.
struct Run {
    /// What the program printed.
    printed: String,
    line: Value,
}

impl Run {
    async fn of(site: &Site, options: &str, script: &str, code: i32) -> Self {
        Self::ended(start_script(site, options, script).finish().await, code)
    }

    #[track_caller]
    fn ended(ran: Ran, code: i32) -> Self {
        ran.check(code);
        let (printed, line) = ran.stdout.trim_end().rsplit_once('\n').unwrap_or(("", &ran.stdout));
        Self { printed: printed.trim().to_owned(), line: serde_json::from_str(line).expect(line) }
    }

    fn text(&self, key: &str) -> &str {
        self.line[key].as_str().unwrap_or_default()
    }

    /// A file of its archive.
    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("{}/{name}", self.text("run_dir"))).expect(name)
    }

    fn result(&self) -> Value {
        serde_json::from_str(&self.file("result.json")).unwrap()
    }
}
