//! Memory on a real PostgreSQL, behind real daemons. The memory driver's own suite runs on it too.

#[path = "../../drivers/memory/tests/driver/server.rs"]
pub mod server;

use std::cell::Cell;
use std::net::TcpListener;
use std::sync::Arc;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::memory::{List, Provider, Read, Search, Stored, Write};
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::{Code, Result};
use agentsd_tests::certificates::{SIGNED, issue};
use agentsd_tests::{Daemon, Site, fails, mentions, process, programs, skip, until, until_some};
use futures_util::future::{join_all, join3};
use rustix::process::Signal;
use server::Server;
use tokio::task::spawn_blocking;

const PASSWORD: &str = "hush%2Fhush";
const AGENTS: &str =
    "agents: {default: {allow: [memory.*, proc.*], scopes: [team], workspace: work}}\n";
const DRIVERS: &str = "drivers: {memory: {settings: {postgres_url_env: MEMORY_URL}}}\n";

/// It takes a password, or a certificate, and only over TLS. Its own is for `localhost`.
fn server(site: &Site) -> Option<Server> {
    let Some(mut server) = Server::create() else {
        skip("memory on PostgreSQL", "install the package postgresql");
        return None;
    };
    issue(site, "authority", "-subj /CN=authority")?;
    issue(site, "stranger", "-subj /CN=stranger")?;
    issue(
        site,
        "server",
        &format!("-subj /CN=server -addext subjectAltName=DNS:localhost {SIGNED}"),
    )?;
    issue(site, "client", &format!("-subj /CN=certified {SIGNED}"))?;
    for file in ["authority.pem", "server.pem", "server.key"] {
        server.write(file, &site.read(file));
    }
    server.write(
        "more.conf",
        "listen_addresses = '127.0.0.1'\nssl = on\nssl_cert_file = 'server.pem'\n\
         ssl_key_file = 'server.key'\nssl_ca_file = 'authority.pem'\n",
    );
    server.write(
        "pg_hba.conf",
        "local all admin trust\nhostssl all certified 127.0.0.1/32 cert\n\
         hostssl all ada 127.0.0.1/32 scram-sha-256\n",
    );
    server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    server.control("start");
    let roles = "SET synchronous_commit = on; CREATE ROLE ada LOGIN PASSWORD 'hush/hush'; \
                 CREATE ROLE certified LOGIN IN ROLE ada; GRANT CREATE ON DATABASE postgres TO ada";
    server.sql("postgres", roles);
    Some(server)
}

async fn daemon(url: &str) -> Daemon {
    let site = Site::new(&format!("{AGENTS}{DRIVERS}"));
    site.write("work/.keep", "");
    let mut serve = site.command("serve");
    serve.env("MEMORY_URL", url);
    Daemon::start_by(&site, serve).await
}

async fn read(client: &Client, key: &str) -> Result<Stored> {
    client.call(Read { key: key.into(), scope: Some("team".into()) }).await
}

fn write(key: &str, value: u64) -> Write {
    Write { key: key.into(), value: value.into(), scope: Some("team".into()), ..Write::default() }
}

/// One test, since the server and the daemons are most of its cost.
#[tokio::test]
async fn daemons_share_a_database_through_every_fault() {
    let files = Site::empty();
    let Some(server) = server(&files).map(Arc::new) else { return };
    let (port, authority) = (server.port, files.path("authority.pem"));
    let secure = format!(
        "postgres://ada:{PASSWORD}@localhost:{port}/postgres?sslmode=verify-full&sslrootcert={}",
        authority.display()
    );
    server.control("-m fast stop");
    let daemons = [daemon(&secure).await, daemon(&server.url("postgres")).await];
    let clients = [daemons[0].client().await, daemons[1].client().await];
    let name = format!("`postgres` at localhost:{port}");
    let pid = daemons[0].pid_of("memory").await;

    calls_fail_and_name_the_database(&clients[0], &name).await;
    mentions(daemons[0].run("doctor").await.stdout, &["fault", "cannot use the PostgreSQL"]);
    let backup = daemons[0].run("backup $T/backup.tar").await;
    mentions(&backup.stderr, &[&name, "pg_dump"]);
    backup.ok();
    server.control("start");
    let keeping = daemons[0].operator().await.call(Provider { check: Some(true) }).await.unwrap();
    assert_eq!((&*keeping.provider, keeping.database), ("postgres", Some(name.clone())));
    no_increment_is_lost_in_a_race(&clients).await;
    a_crash_of_the_server_loses_no_acknowledged_write(&server, &clients).await;
    let frozen = Frozen::of(&server).await;
    calls_fail_and_name_the_database(&clients[0], &name).await;
    drop(frozen);
    let written = until_some("a write", async || clients[0].call(write("away", 0)).await.ok());
    assert_eq!(written.await.version, 1);
    assert_eq!(daemons[0].pid_of("memory").await, pid);

    writes_happen_once_while_the_driver_is_replaced_and_killed(&daemons[0], &clients).await;
    only_the_memory_driver_has_the_url(&daemons[0]).await;
    tls_is_as_strict_as_the_url_asks(&files, port).await;
    memory_moves_between_back_ends(&daemons[1]).await;
}

async fn calls_fail_and_name_the_database(client: &Client, name: &str) {
    // More than there are connections: those that wait must not each wait for the server in turn.
    let reads = join_all((0..40).map(async |_| read(client, "away").await.map(drop)));
    let writes = join_all((0..40).map(async |_| client.call(write("away", 0)).await.map(drop)));
    let search = client.call(Search { query: "away".into(), ..Search::default() });
    let (reads, writes, search) = join3(reads, writes, search).await;
    for result in reads.into_iter().chain(writes).chain([search.map(drop)]) {
        let message = fails(result, Code::Unavailable);
        assert!(message.contains(name) && !message.contains("hush"), "{message}");
    }
}

async fn no_increment_is_lost_in_a_race(clients: &[Client; 2]) {
    clients[0].call(write("counter", 0)).await.unwrap();
    let count = async |client: &Client| {
        let mut done = 0;
        while done < 25 {
            let Stored { value, version, .. } = read(client, "counter").await.unwrap();
            let next = write("counter", value.0.as_u64().unwrap() + 1);
            match client.call(Write { if_version: Some(version), ..next }).await {
                Ok(_) => done += 1,
                lost => drop(fails(lost, Code::Conflict)),
            }
        }
    };
    join_all(clients.iter().map(count)).await;
    assert_eq!(read(&clients[1], "counter").await.unwrap().value, 50_u64.into());
}

async fn a_crash_of_the_server_loses_no_acknowledged_write(
    server: &Arc<Server>,
    clients: &[Client; 2],
) {
    let (acknowledged, is_over) = (Cell::new(0), Cell::new(false));
    let load = async |(client, key): (&Client, &str)| {
        let (mut version, mut in_doubt) = (0, 0);
        while !is_over.get() {
            match client.call(write(key, 0)).await {
                Ok(written) => {
                    let expected = version + 1..=version + 1 + std::mem::take(&mut in_doubt);
                    assert!(expected.contains(&written.version), "{written:?} after {version}");
                    version = written.version;
                    acknowledged.set(acknowledged.get() + 1);
                }
                Err(error) if error.code == Code::Interrupted => in_doubt += 1,
                away => {
                    fails(away, Code::Unavailable);
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            }
        }
    };
    let crashes = async {
        for crash in [true, true, false] {
            let enough = acknowledged.get() + 40;
            until("more writes", async || acknowledged.get() > enough).await;
            if crash {
                let server = server.clone();
                spawn_blocking(move || server.control("-m immediate restart")).await.unwrap();
            }
        }
        is_over.set(true);
    };
    let loads = clients.iter().cycle().zip(["crash/0", "crash/1", "crash/2", "crash/3"]).map(load);
    tokio::join!(join_all(loads), crashes);
}

async fn writes_happen_once_while_the_driver_is_replaced_and_killed(
    daemon: &Daemon,
    clients: &[Client; 2],
) {
    let (writers, written) = ([daemon.client().await, daemon.client().await], Cell::new(0));
    let load = async |writer: usize| {
        for key in 0..200 {
            let write = write(&format!("once/{writer}/{key}"), 0);
            assert_eq!(writers[writer].call(write).await.unwrap().version, 1);
            written.set(written.get() + 1);
        }
    };
    let faults = async {
        until("some writes", async || written.get() > 20).await;
        let command = format!("{} driver run memory", programs::agentsd().display());
        daemon.replace("memory", &command).await.unwrap();
        for count in [100, 200, 300] {
            until("more writes", async || written.get() > count).await;
            daemon.kill_driver("memory").await;
        }
    };
    join3(load(0), load(1), faults).await;
    let list = List { prefix: Some("once/".into()), scope: Some("team".into()), ..List::default() };
    assert_eq!(clients[1].call(list).await.unwrap().keys.len(), 400);
}

async fn only_the_memory_driver_has_the_url(daemon: &Daemon) {
    for driver in daemon.status().await.drivers {
        let Some(pid) = driver.pid.filter(|&pid| pid != daemon.pid()) else { continue };
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap();
        let has_it = String::from_utf8_lossy(&environment).contains(PASSWORD);
        assert_eq!(has_it, driver.name == "memory", "{}", driver.name);
    }
    let command =
        daemon.run("call proc.run language=bash 'code=echo url:${MEMORY_URL-none}'").await.ok();
    mentions(command, &["url:none"]);
    for shown in [daemon.run("status --json").await.ok(), daemon.log()] {
        assert!(!shown.contains("hush"));
    }
}

/// One daemon, whose reloads go from one variable to the next.
async fn tls_is_as_strict_as_the_url_asks(files: &Site, port: u16) {
    let cases = [
        ("ada:$P@localhost", "", ""),
        ("ada:$P@localhost", "sslmode=allow", ""),
        ("ada:$P@127.0.0.1", "sslmode=require&channel_binding=require", ""),
        ("ada:$P@127.0.0.1", "sslmode=verify-ca&sslrootcert=$T/authority.pem", ""),
        ("ada:$P@localhost", "sslmode=verify-full&sslrootcert=$T/server.pem", ""),
        ("certified@localhost", "sslmode=require&sslcert=$T/client.pem&sslkey=$T/client.key", ""),
        ("ada:$P@localhost", "sslmode=disable", "no encryption"),
        ("ada:not$P@localhost", "", "password authentication failed"),
        (
            "ada:$P@127.0.0.1",
            "sslmode=verify-full&sslrootcert=$T/authority.pem",
            "not valid for name",
        ),
        ("ada:$P@localhost", "sslmode=require&sslrootcert=$T/stranger.pem", "UnknownIssuer"),
        ("ada:$P@localhost", "sslmode=verify-full", "UnknownIssuer"),
    ];
    let refusals = [
        ("ada:$P@localhost", "sslmode=verify-ca", "sslrootcert=FILE"),
        ("ada:$P@localhost", "sslrootcert=$T/missing.pem", "missing.pem"),
    ];
    let site = Site::new("");
    let mut serve = site.command("serve");
    serve.env("SSL_CERT_FILE", files.path("stranger.pem")).env_remove("SSL_CERT_DIR");
    for (case, (who, options, _)) in cases.iter().chain(&refusals).enumerate() {
        let url = format!("postgres://{who}:{port}/postgres?{options}").replace("$P", PASSWORD);
        serve.env(format!("URL_{case}"), files.expand(&url));
    }
    let daemon = Daemon::start_by(&site, serve).await;
    let operator = daemon.operator().await;
    let reload = async |name: String| daemon.reload(&DRIVERS.replace("MEMORY_URL", &name)).await;
    for (case, (_, options, cause)) in cases.into_iter().enumerate() {
        reload(format!("URL_{case}")).await.unwrap();
        let said = operator.call(Provider { check: Some(true) }).await.err().map(|it| it.message);
        let is_right =
            |said: &String| !cause.is_empty() && said.contains(cause) && !said.contains("hush");
        assert!(said.as_ref().map_or(cause.is_empty(), is_right), "{options}: {said:?}");
    }
    let bad_urls = (cases.len()..).zip(refusals).map(|(case, it)| (format!("URL_{case}"), it.2));
    for (name, cause) in bad_urls.chain([("UNSET".into(), "UNSET, but it is not set")]) {
        mentions(reload(name).await.unwrap_err().message, &[cause]);
        daemon.until_state("memory", State::Running).await;
    }
}

async fn memory_moves_between_back_ends(daemon: &Daemon) {
    let client = daemon.client().await;
    daemon.run("memory export --scope team $T/team.jsonl").await.ok();
    daemon.reload(AGENTS).await.unwrap();
    assert_eq!(daemon.operator().await.call(Provider::default()).await.unwrap().provider, "local");
    fails(read(&client, "counter").await, Code::NotFound);
    daemon.run("memory import --scope team $T/team.jsonl").await.ok();
    assert_eq!(read(&client, "counter").await.unwrap().value, 50_u64.into());
}

/// Every process of a server, stopped until this is dropped.
struct Frozen(Vec<u32>);

impl Frozen {
    async fn of(server: &Server) -> Self {
        let pid_file = std::fs::read_to_string(server.folder.join("data/postmaster.pid")).unwrap();
        let main = pid_file.lines().next().unwrap().parse().unwrap();
        process::freeze(main).await;
        let frozen = Self([vec![main], process::descendants(main)].concat());
        frozen.0.iter().for_each(|&pid| process::signal(pid, Signal::STOP));
        frozen
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|&pid| process::signal(pid, Signal::CONT));
    }
}
