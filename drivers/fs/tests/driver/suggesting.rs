//! "Did you mean".

use agentsd_runtime::Code;

use crate::rig::{Rig, consuming, expanding, globbing, patching, refused, searching, viewing};

#[tokio::test]
async fn every_call_suggests_the_nearest_names() {
    let mut rig = Rig::new().await;
    for name in ["main.rs", "Makefile", "unrelated.toml"] {
        rig.put(format!("work/source/{name}"), "text");
    }
    let (typed, hint) = ("source/mian.rs", &["did you mean `source/main.rs`?"]);
    refused(rig.read(typed).await, Code::NotFound, hint);
    refused(rig.stat(typed).await, Code::NotFound, hint);
    refused(rig.delete(typed).await, Code::NotFound, hint);
    refused(rig.rename(typed, "b").await, Code::NotFound, hint);
    refused(rig.call(viewing(typed)).await, Code::NotFound, hint);
    refused(rig.call(searching(typed, "a")).await, Code::NotFound, hint);
    refused(rig.call(patching(typed, "a", "b")).await, Code::NotFound, hint);
    refused(rig.call(consuming(typed)).await, Code::NotFound, hint);
    refused(rig.call(expanding("{{file:source/mian.rs:1:1}}")).await, Code::NotFound, hint);
    refused(rig.read("sorce/main.rs").await, Code::NotFound, hint);

    let hint = &["did you mean `source`?"];
    refused(rig.list("sorce").await, Code::NotFound, hint);
    refused(rig.write("sorce/new", "").await, Code::NotFound, hint);
    refused(rig.rename("source/main.rs", "sorce/new").await, Code::NotFound, hint);
    refused(rig.call(globbing("sorce", "*")).await, Code::NotFound, hint);

    let absolute = format!("did you mean `{}`?", rig.at("work/source/Makefile").display());
    refused(rig.read(rig.at("work/source/makefile")).await, Code::NotFound, &[&absolute]);
}

#[tokio::test]
async fn nothing_is_suggested_that_the_agent_may_not_list() {
    let mut rig = Rig::new().await;
    for path in ["work/.env", "work/state/token", "work/keys/a.pem", "work/else", "notes1"] {
        rig.put(path, "secret");
    }
    rig.grant().hide = vec![".env".into(), "**/*.pem".into()];
    rig.caller.grant.reserved.push(rig.at("work/state").into());
    rig.caller.grant.read.push(rig.at("notes2").into());
    for typed in [".evn", "stat/token", "keys/a.pe", "../notes2", "/usr/bim", "zzzzzz"] {
        let error = rig.stat(typed).await.unwrap_err();
        assert!(error.code == Code::NotFound && !error.message.contains("did you"), "{error}");
    }
}
