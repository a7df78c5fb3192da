//! `proc.run`.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc::{Outcome, Ran, Run, Stream};
use agentsd_tests::{Site, fails, mentions, within};

use super::rig::*;
use super::spawn::TREE;

#[tokio::test]
async fn a_script_is_heard_live_and_then_summed_up() {
    let agent = Agent::start("").await;
    let code = "import os, sys, time
print('界')
while not os.path.exists('go'): time.sleep(0.02)
sys.exit('oh dear')";
    let mut call = agent.open(python(code)).await;
    let first = within("a line", call.next()).await.unwrap().unwrap();
    assert_eq!((first.stream, first.text.trim()), (Stream::Stdout, "界"));
    agent.go();
    let errors = items(&mut call).await.into_iter().filter(|it| it.stream == Stream::Stderr);
    assert_eq!(errors.map(|it| it.text).collect::<String>(), "oh dear\n");
    let (stdout, stderr) = ("界\n".into(), "oh dear\n".into());
    let ran = Ran { status: Outcome::Error, exit_code: Some(1), stdout, stderr, ..Ran::default() };
    assert_eq!(call.finish().await.unwrap(), ran);
}

#[tokio::test]
async fn each_language_takes_input_variables_a_folder_and_a_file_from_windows() {
    let agent = Agent::start("").await;
    agent.write("work/sub/near.py", "word = 'near'");
    for (language, code) in [
        ("py", "import os, near\nprint(input(), os.environ['V'], near.word)\n"),
        ("Bash", "read x\n[[ -e near.py ]] && echo $x $V near\n"),
        ("sh", "read x\ntest -e near.py && echo $x $V near\n"),
    ] {
        let run = Run {
            code: format!("\u{feff}{}", code.replace('\n', "\r\n")),
            language: Some(language.into()),
            cwd: Some("sub".into()),
            env: Some([("V".into(), "v".into())].into()),
            stdin: Some(format!("in\n{}", numbers(100_000)).into()),
            ..Run::default()
        };
        let ran = agent.call(run).await.unwrap();
        assert_eq!((ran.status, &*ran.stdout), (Outcome::Success, "in v near\n"), "{ran:?}");
    }
    let env = Some([("PATH".into(), "/nowhere".into())].into());
    let powershell = Run { language: Some("powershell".into()), env, ..Run::default() };
    mentions(fails(agent.call(powershell).await, Code::NotFound), &["pwsh", "/nowhere"]);
    assert_eq!(agent.ok(&format!("{}echo long", "# a comment\n".repeat(50_000))).await, "long\n");
}

#[tokio::test]
async fn it_ends_with_its_script_its_timeout_or_its_caller_and_leaves_nothing() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        let file = agent.ok("sleep 300 & echo $0").await;
        assert!(!std::fs::exists(file.trim()).unwrap());
        assert_eq!(agent.processes("sleep"), [0; 0]);

        let ran = agent.call(Run { timeout: Some(1.0), ..script(TREE) }).await.unwrap();
        assert_eq!((&*ran.stdout, ran.timed_out, ran.exit_code), ("hi\n", true, None));
        assert_eq!(agent.processes("sleep"), [0; 0]);

        let call = agent.open(script(&format!("echo $0 >file; {TREE}"))).await;
        agent.until_processes("sleep", 3).await;
        call.cancel();
        fails(call.finish().await, Code::Cancelled);
        agent.until_processes("agentsd-keeper", 0).await;
        assert_eq!(agent.processes("sleep"), [0; 0]);
        assert!(!std::fs::exists(agent.read("work/file").trim()).unwrap());

        let caller = Site::spawn(&agent, "call proc.run language=sh 'code=sleep 300'");
        agent.until_processes("sleep", 1).await;
        drop(caller);
        agent.until_processes("sleep", 0).await;
        assert_eq!(agent.list().await, []);
    }
}

#[tokio::test]
async fn text_is_cut_between_characters() {
    let agent = Agent::start("").await;
    for before in ["", "a", "aa"] {
        let mut call = agent.open(python(&format!("print('{before}' + '界' * 100_000)"))).await;
        let live: String = items(&mut call).await.into_iter().map(|it| it.text).collect();
        assert!(live == format!("{before}{}\n", "界".repeat(100_000)));
        let ran = call.finish().await.unwrap();
        let left_out = 3 * (100_000 - ran.stdout.matches('界').count());
        assert!(ran.truncated && !ran.stdout.contains('\u{fffd}'));
        assert!(ran.stdout.contains(&format!("界\n[… {left_out} bytes left out …]\n界")));
    }

    let mut call =
        agent.open(script(&format!(r"printf 'a\347'; {GATE}; printf '\225\214\377'"))).await;
    assert_eq!(within("text", call.next()).await.unwrap().unwrap().text, "a");
    agent.go();
    assert_eq!(items(&mut call).await[0].text, "界\u{fffd}");
    assert_eq!(call.finish().await.unwrap().stdout, "a界\u{fffd}");
}
