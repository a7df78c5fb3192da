//! `watch`.

use std::fs::{create_dir, create_dir_all, remove_dir_all, remove_file};

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs::{self, ChangeKind};
use agentsd_runtime::wire::Frame;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Rig, Step, consuming, patching, refused, until};

struct Watching {
    rig: Rig,
    id: u64,
}

impl Watching {
    async fn begin(mut rig: Rig, path: &str, recursive: bool) -> Self {
        let id = rig.begin(fs::Watch { path: path.into(), recursive: Some(recursive) });
        let mut watching = Self { rig, id };
        assert!(watching.next().await.starts_with("Ready"));
        watching
    }

    async fn next(&mut self) -> String {
        let Step::Item(change, _) = self.rig.step::<fs::Watch>(self.id).await.unwrap() else {
            panic!("the watch has ended");
        };
        let from = change.from.map(|from| format!(" from {}", self.rig.short(&from)));
        format!("{:?} {}{}", change.kind, self.rig.short(&change.path), from.unwrap_or_default())
    }

    /// These must come next. How often a file is `modified` depends on timing, so those that are not
    /// expected are passed over, unless they name a secret.
    async fn expect(&mut self, changes: &[&str]) {
        for expected in changes {
            loop {
                let change = self.next().await;
                if change == *expected {
                    break;
                }
                let is_noise = change.starts_with("Modified") && !change.contains(['#', '.']);
                assert!(is_noise && !change.contains("secret"), "got {change}, and not {expected}");
            }
        }
    }

    fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.rig.at("work").join(from), self.rig.at("work").join(to)).unwrap();
    }

    fn put(&self, path: &str) {
        self.rig.put(format!("work/{path}"), "text");
    }

    /// The driver hears of all that `act` does only once it is done.
    async fn at_once(&self, act: impl FnOnce(&Self)) {
        let id = self.rig.probe.child.id().unwrap();
        let pid = Pid::from_raw(id.try_into().unwrap()).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        let is_stopped = |task: &String| {
            let status = std::fs::read_to_string(format!("/proc/{id}/task/{task}/status"));
            status.is_ok_and(|status| status.contains("(stopped)"))
        };
        until(|| self.rig.names_in(format!("/proc/{id}/task")).iter().all(is_stopped)).await;
        act(self);
        kill_process(pid, Signal::CONT).unwrap();
    }

    /// How many folders the kernel watches for the driver.
    fn kernel_watches(&self) -> usize {
        let folder = format!("/proc/{}/fdinfo", self.rig.probe.child.id().unwrap());
        let read = |name| std::fs::read_to_string(format!("{folder}/{name}")).unwrap_or_default();
        self.rig
            .names_in(&folder)
            .into_iter()
            .map(|name| read(name).matches("inotify wd").count())
            .sum()
    }
}

#[tokio::test]
async fn a_folder_reports_what_is_in_it_and_nothing_deeper() {
    let mut watch = Watching::begin(Rig::new().await, ".", false).await;
    watch.put("a");
    watch.expect(&["Created a", "Modified a"]).await;
    watch.put("d/inner");
    watch.rename("a", "b");
    watch.rename("b", "d/b");
    watch.rename("d/inner", "c");
    remove_file(watch.rig.at("work/c")).unwrap();
    watch.expect(&["Created d", "Renamed b from a", "Removed b", "Created c", "Removed c"]).await;
    refused(
        watch.rig.call(fs::Watch { path: "e/f".into(), recursive: None }).await,
        Code::NotFound,
        &[],
    );
}

#[tokio::test]
async fn a_file_is_watched_by_its_name_however_often_it_is_replaced() {
    let rig = Rig::new().await;
    rig.put("work/a", "old");
    let mut watch = Watching::begin(rig, "a", false).await;
    for _ in 0..3 {
        watch.put("a.tmp");
        watch.rename("a.tmp", "a");
        assert_eq!(watch.next().await, "Modified a");
    }
    watch.rename("a", "b");
    watch.put("a");
    watch.expect(&["Removed a", "Created a", "Modified a"]).await;
}

#[tokio::test]
async fn the_drivers_own_drafts_are_not_reported() {
    let mut watch = Watching::begin(Rig::new().await, ".", true).await;
    watch.rig.write("a", "one").await.unwrap();
    assert_eq!(watch.next().await, "Created a");
    watch.rig.write("a", "two").await.unwrap();
    assert_eq!(watch.next().await, "Modified a");
    watch.rig.call(patching("a", "two", "three")).await.unwrap();
    assert_eq!(watch.next().await, "Modified a");
    watch.rig.call(consuming("a")).await.unwrap();
    assert_eq!(watch.next().await, "Removed a");
}

#[tokio::test]
async fn a_recursive_watch_follows_folders_as_they_come_move_and_go() {
    let mut watch = Watching::begin(Rig::new().await, ".", true).await;
    for _ in 0..20 {
        watch.put("a/b/c/f");
        watch.expect(&["Created a", "Created a/b", "Created a/b/c", "Created a/b/c/f"]).await;
        watch.rename("a", "z");
        watch.put("z/b/c/g");
        watch.expect(&["Renamed z from a", "Created z/b/c/g"]).await;
        watch.rename("z", "../outside");
        watch.put("../outside/b/secret");
        watch.expect(&["Removed z"]).await;
        remove_dir_all(watch.rig.at("outside")).unwrap();
    }
    watch.put("../outside/d/f");
    watch.rename("../outside", "in");
    watch.expect(&["Created in", "Created in/d", "Created in/d/f"]).await;

    create_dir(watch.rig.at("work/other")).unwrap();
    watch.expect(&["Created other"]).await;
    let [one, other] = ["work/in", "work/other"].map(|path| watch.rig.at(path));
    renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
    watch.expect(&["Renamed other from in", "Renamed in from other", "Rescan "]).await;
    for path in ["in/x", "other/d/x"] {
        watch.put(path);
        watch.expect(&[&format!("Created {path}")]).await;
    }
}

#[tokio::test]
async fn a_folder_that_moves_before_its_events_are_read_loses_none() {
    let rig = Rig::new().await;
    rig.put("work/p/old", "");
    let mut watch = Watching::begin(rig, ".", true).await;
    let fill_and_move = |it: &Watching| {
        it.put("p/x/f");
        it.rename("p", "q");
    };
    watch.at_once(fill_and_move).await;
    watch.expect(&["Created p/x", "Renamed q from p", "Created q/x", "Created q/x/f"]).await;

    let move_twice = |it: &Watching| {
        it.rename("q", "r");
        remove_file(it.rig.at("work/r/x/f")).unwrap();
        it.rename("r", "s");
        it.put("s/y/g");
    };
    watch.at_once(move_twice).await;
    watch.expect(&["Renamed r from q", "Removed r/x/f", "Renamed s from r"]).await;
    watch.expect(&["Created s/y", "Created s/y/g"]).await;

    let reuse_the_name = |it: &Watching| {
        it.put("t/f");
        it.rename("t", "out");
        create_dir(it.rig.at("work/t")).unwrap();
    };
    watch.at_once(reuse_the_name).await;
    watch.expect(&["Created t", "Renamed out from t", "Created out/f"]).await;
    watch.expect(&["Created t", "Rescan "]).await;
    for path in ["t/g", "out/g", "s/x/g"] {
        watch.put(path);
        watch.expect(&[&format!("Created {path}")]).await;
    }
}

#[tokio::test]
async fn what_is_hidden_is_in_no_event() {
    let mut rig = Rig::new().await;
    rig.grant().hide = vec!["**/secret*".into(), "d/masked".into()];
    rig.caller.grant.reserved.push(rig.at("work/state").into());
    for path in ["work/secrets/a", "work/d/masked/a", "outside/a"] {
        rig.put(path, "");
    }
    rig.link("work/link", "../outside");
    let mut watch = Watching::begin(rig, ".", true).await;
    for path in ["secret", "secrets/b", "state/secret", "d/masked/b", "../outside/b", "new/secret"]
    {
        watch.put(path);
    }
    watch.expect(&["Created new"]).await;
    watch.rename("secret", "open");
    watch.rename("open", "secret2");
    watch.rename("secret2", "secret3");
    watch.expect(&["Created open", "Removed open"]).await;

    watch.rename("d", "e");
    watch.expect(&["Renamed e from d", "Created e/masked"]).await;
    watch.expect(&["Created e/masked/a", "Created e/masked/b"]).await;
    watch.put("e/masked/c");
    watch.expect(&["Created e/masked/c"]).await;
    watch.rename("e", "d");
    watch.put("d/masked/d");
    watch.rename("new", "secrets/new");
    watch.put("secrets/new/e");
    watch.put("last");
    watch.expect(&["Renamed d from e", "Removed new", "Created last"]).await;
}

#[tokio::test]
async fn a_watch_stays_with_its_path_when_a_folder_above_goes_and_comes_back() {
    let rig = Rig::new().await;
    create_dir_all(rig.at("work/a/b")).unwrap();
    let mut watch = Watching::begin(rig, "a/b", true).await;
    std::fs::rename(watch.rig.at("work"), watch.rig.at("away")).unwrap();
    watch.rig.put("away/a/b/secret", "");
    watch.expect(&["Removed a/b"]).await;
    std::fs::rename(watch.rig.at("away/a/b/secret"), watch.rig.at("away/a/b/f")).unwrap();
    std::fs::rename(watch.rig.at("away"), watch.rig.at("work")).unwrap();
    watch.expect(&["Created a/b", "Created a/b/f"]).await;
    remove_dir_all(watch.rig.at("work/a/b")).unwrap();
    watch.expect(&["Removed a/b/f", "Removed a/b"]).await;
    watch.put("a/b/g");
    watch.expect(&["Created a/b", "Created a/b/g"]).await;
}

#[tokio::test]
async fn watches_share_a_folder_and_leave_nothing_behind() {
    let mut watch = Watching::begin(Rig::new().await, ".", true).await;
    // More than a user has inotify instances by default.
    let args = fs::Watch { path: ".".into(), recursive: None };
    let others: Vec<_> = (0..200).map(|_| watch.rig.begin(args.clone())).collect();
    for id in others {
        let step = watch.rig.step::<fs::Watch>(id).await.unwrap();
        assert!(matches!(step, Step::Item(change, _) if change.kind == ChangeKind::Ready));
        watch.rig.probe.send(Frame::Cancel { id });
        watch.rig.probe.answer(id).await.unwrap_err();
    }
    watch.put("a");
    watch.expect(&["Created a"]).await;
    assert!(watch.kernel_watches() > 0);
    watch.rig.probe.send(Frame::Cancel { id: watch.id });
    until(|| watch.kernel_watches() == 0).await;
}
