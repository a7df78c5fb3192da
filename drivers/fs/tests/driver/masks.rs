//! `hide`, `protect`, and the daemon's own files.

use agentsd_runtime::Code;

use crate::rig::{Rig, denied, globbing, searching, uploading};

async fn masked(hide: &[&str], protect: &[&str]) -> Rig {
    let mut rig = Rig::new().await;
    rig.grant().hide = hide.iter().map(|&pattern| pattern.into()).collect();
    rig.grant().protect = protect.iter().map(|&pattern| pattern.into()).collect();
    rig
}

#[tokio::test]
async fn what_is_hidden_stays_hidden() {
    let mut rig = masked(&[".env", "keys", "**/*.pem"], &[]).await;
    for path in [".env", "keys/a", "a/b/private.pem", "a/b/open"] {
        rig.put(format!("work/{path}"), "text");
    }
    rig.link("work/link", ".env");
    rig.link("work/folder", rig.at("work/keys"));
    rig.link("work/keys/back", "../a/b/open");
    rig.read("a/b/open").await.unwrap();
    for path in [".env", "./.env", "keys/a", "keys/x/y", "a/b/private.pem", "no.pem", "folder/a"] {
        rig.assert_unreachable(path).await;
        denied(rig.delete(path).await);
        denied(rig.rename(path, "seen").await);
        denied(rig.rename("a/b/open", path).await);
    }
    rig.assert_unreachable("link").await;
    rig.assert_unreachable("keys/back").await;
    assert_eq!(rig.list(".").await.unwrap(), ["a", "folder", "link"]);
    assert_eq!(rig.list("a/b").await.unwrap(), ["open"]);

    let message = denied(rig.read(".env").await);
    assert!(message.contains("`hide: [.env]`") && message.contains("agents.coder"), "{message}");
    assert!(!denied(rig.rename("a", "z").await).contains("private"));
    assert!(!denied(rig.delete("a").await).contains("private"));
    assert!(rig.has("work/a/b/open"), "a denied delete deletes nothing");
}

#[tokio::test]
async fn what_is_protected_is_only_read() {
    let mut rig = masked(&[], &[".git/hooks", ".git/config"]).await;
    rig.put("work/.git/hooks/pre-commit", "hook");
    rig.put("work/.git/HEAD", "head");
    rig.link("work/link", ".git/hooks");
    for path in [".git/hooks/pre-commit", "link/pre-commit", ".git/hooks/a/b", ".git/config"] {
        rig.assert_unwritable(path).await;
        denied(rig.delete(path).await);
        denied(rig.rename(path, "x").await);
        denied(rig.rename(".git/HEAD", path).await);
    }
    assert!(denied(rig.rename(".git", "x").await).contains("`protect: [.git/hooks]`"));
    denied(rig.delete(".git").await);
    assert_eq!(rig.read("link/pre-commit").await.unwrap(), "hook");
    assert_eq!(rig.list(".git").await.unwrap(), ["HEAD", "hooks"]);
    rig.write(".git/HEAD", "moved on").await.unwrap();
}

#[tokio::test]
async fn nothing_is_moved_into_a_masked_place() {
    let mut rig = masked(&["vault/key"], &[".git/hooks", "**/.hg/hgrc"]).await;
    rig.put("work/x/hooks/pre-commit", "planted");
    rig.put("work/x/key", "planted");
    rig.put("work/x/hgrc", "planted");
    rig.link("work/link", "x");
    rig.link("work/nest/.hg", "../x");
    for to in [".git", "vault", ".hg"] {
        denied(rig.rename("x", to).await);
    }
    denied(rig.rename("link", ".git").await);
    denied(rig.rename("link", ".hg").await);
    denied(rig.rename("nest", "other").await);

    rig.rename("link", "other").await.unwrap();
    rig.put("work/harmless/HEAD", "head");
    rig.rename("harmless", ".git").await.unwrap();
}

#[tokio::test]
async fn an_upload_does_not_ride_its_folder_into_a_protected_place() {
    let mut rig = masked(&[], &[".git/config"]).await;
    rig.mkdir("x").await.unwrap();
    let upload = rig.begin(uploading("x/config"));
    rig.upload(upload, "planted").await;
    rig.rename("x", ".git").await.unwrap();
    assert_eq!(rig.end_upload(upload).await.unwrap_err().code, Code::NotFound);
    assert!(rig.names_in("work/.git").is_empty());
}

#[tokio::test]
async fn a_masked_name_that_is_a_link_masks_its_target() {
    let mut rig = masked(&[".env"], &[".git/hooks"]).await;
    rig.put("work/config/env", "secret");
    rig.put("work/store/hooks/pre-commit", "hook");
    rig.link("work/.env", "config/env");
    rig.link("work/.git", "store");
    rig.assert_unreachable("config/env").await;
    assert!(rig.list("config").await.unwrap().is_empty());
    rig.assert_unwritable("store/hooks/pre-commit").await;
    rig.assert_unwritable(".git/hooks/pre-commit").await;
    for path in ["config", "store", ".git"] {
        denied(rig.rename(path, "x").await);
        denied(rig.delete(path).await);
    }
    rig.write(".git/HEAD", "head").await.unwrap();
}

#[tokio::test]
async fn patterns_hold_under_each_of_nested_roots() {
    let mut rig = masked(&[".env", "a/inner/token"], &["lock"]).await;
    rig.caller.grant.read.push(rig.at("work/a/inner").into());
    rig.caller.grant.write.push(rig.at("").into());
    for path in [".env", "work/.env", "work/a/inner/.env", "work/a/inner/token"] {
        rig.put(path, "secret");
        rig.assert_unreachable(rig.at(path)).await;
    }
    rig.assert_unwritable("a/inner/lock").await;
    rig.write("a/inner/other", "roots add up").await.unwrap();
    std::fs::remove_file(rig.at("work/a/inner/token")).unwrap();
    denied(rig.rename("a", "b").await);
    denied(rig.rename(rig.at("work"), rig.at("moved")).await);
    rig.write("a/.env", "no root is here").await.unwrap();
}

#[tokio::test]
async fn the_daemons_own_files_are_beyond_any_root() {
    let mut rig = Rig::new().await;
    rig.put("work/real/state/tokens/operator", "token");
    rig.put("work/dotfiles/agentsd.yaml", "config");
    rig.link("work/home", "real");
    rig.link("work/real/agentsd.yaml", "../dotfiles/agentsd.yaml");
    rig.put("work/other/file", "other");
    let reserved = ["home/state", "home/agentsd.yaml", "home/agentsd.sock", "run/later/socket"];
    rig.caller.grant.reserved = reserved.map(|path| rig.at("work").join(path).into()).into();

    rig.read("other/file").await.unwrap();
    for path in [
        "home/state/tokens/operator",
        "real/state/tokens/operator",
        "real/agentsd.yaml",
        "dotfiles/agentsd.yaml",
        "real/agentsd.sock",
        "run/later/socket",
    ] {
        rig.assert_unreachable(path).await;
    }
    for path in ["home", "real", "real/agentsd.yaml", "dotfiles", "real/state", "run"] {
        denied(rig.delete(path).await);
        denied(rig.rename(path, "x").await);
        denied(rig.rename("other", path).await);
    }
    assert!(rig.list("home").await.unwrap().is_empty());
    rig.write("home/note", "beside them is fine").await.unwrap();
}

#[tokio::test]
async fn a_changed_grant_holds_from_the_next_call_and_a_bad_one_fails_closed() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "a");
    rig.read("a").await.unwrap();
    rig.grant().hide.push("a".into());
    denied(rig.read("a").await);
    rig.grant().hide = vec!["b[".into()];
    let error = rig.read("a").await.unwrap_err();
    assert!(error.code == Code::Invalid && error.message.contains("`b[` in `hide`"), "{error}");
}

#[tokio::test]
async fn a_draft_is_out_of_reach_and_goes_with_its_folder() {
    const DRAFT: &str = ".agentsd-af63dc4c8601ec8c.tmp";
    let (file, in_tree) = (format!("d/{DRAFT}"), format!("d/e/{DRAFT}/inner"));
    for hide in [&[][..], &["**/a"]] {
        let mut rig = masked(hide, &[]).await;
        for path in [&file, &in_tree] {
            rig.put(format!("work/{path}"), "secret");
        }
        rig.put("work/open", "text");
        rig.link("work/link", &file);
        rig.read("open").await.unwrap();
        for path in [&file, &in_tree, DRAFT] {
            rig.assert_unreachable(path).await;
            denied(rig.delete(path).await);
            denied(rig.rename(path, "seen").await);
            denied(rig.rename("open", path).await);
        }
        rig.assert_unreachable("link").await;
        assert_eq!(rig.list("d").await.unwrap(), ["e"]);
        assert_eq!(rig.stream(globbing("d", "**")).await.unwrap().0.len(), 1);
        assert!(rig.stream(searching(".", "secret")).await.unwrap().0.is_empty());
        let miss = rig.read(file.replace(".tmp", ".tm")).await.unwrap_err();
        assert!(miss.code == Code::NotFound && !miss.message.contains(DRAFT), "{miss}");

        rig.rename("d", "moved").await.unwrap();
        assert!(rig.has(format!("work/moved/{DRAFT}")));
        rig.assert_unreachable(format!("moved/{DRAFT}")).await;
        rig.delete("moved").await.unwrap();
        assert_eq!(rig.names_in("work"), ["link", "open"]);
    }
}
