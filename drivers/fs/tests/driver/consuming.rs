//! `consume`.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;
use rustix::io::Errno;

use crate::rig::{Rig, consuming, denied, fails};

#[tokio::test]
async fn of_many_callers_exactly_one_gets_the_file() {
    let mut rig = Rig::new().await;
    rig.link("work/link", "mail");
    for round in 0..5 {
        rig.put("work/mail", [round, 0xff]);
        let names = ["mail", "./mail", "link"].into_iter().cycle().take(20);
        let ids: Vec<_> = names.map(|name| rig.begin(consuming(name))).collect();
        let mut taken = Vec::new();
        for id in ids {
            match rig.probe.answer(id).await {
                Ok(result) => taken.push(result.decode::<fs::Consumed>().unwrap().data.0),
                Err(error) => assert_eq!(error.code, Code::NotFound),
            }
        }
        assert_eq!(taken, [[round, 0xff]]);
        assert_eq!(rig.names_in("work"), ["link"]);
    }
}

#[tokio::test]
async fn what_cannot_be_consumed_stays() {
    let mut rig = Rig::new().await;
    rig.put("work/folder/a", "a");
    rig.put("root", "a root");
    rig.caller.grant.write.push(rig.at("root").into());
    fails(rig.call(consuming("folder")).await, Code::Io, Errno::ISDIR);
    denied(rig.call(consuming("../root")).await);
    assert!(rig.has("work/folder/a") && rig.has("root"));
}
