//! The figures on long logs and many hosts in `docs/performance.md`. The arguments are the folder of release programs
//! and that of a PostgreSQL socket, on which every role is trusted.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use sysknife_audit::{Durability, SecretKey, Writer};
use sysknife_evidence::database::{Database, Inquiry, SCHEMA};
use sysknife_evidence::{Source, Status};
use tempfile::TempDir;

const HOSTS: usize = 1000;
const AT_ONCE: usize = 8;
const SEGMENT_BYTES: u64 = 16 << 20;

/// A daemon's state folder.
struct Host {
    folder: TempDir,
    writer: Writer,
}

impl Host {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let key = SecretKey::generate().unwrap();
        fs::create_dir(folder.path().join("audit")).unwrap();
        fs::write(folder.path().join("audit.key"), key.to_pem().as_bytes()).unwrap();
        fs::write(folder.path().join("audit.pub"), key.public().to_pem()).unwrap();
        Self {
            writer: Writer::open::<Value>(&folder.path().join("audit"), key, |_| Ok(())).unwrap(),
            folder,
        }
    }

    fn grow_by(&mut self, rows: u64) {
        let opened = json!({"type": "opened", "host": "bench", "live": []});
        let call = json!({"action": "file.read", "args": {"path": "/etc/passwd"}});
        let read = json!({"type": "read", "by": {"uid": 1000, "name": "alice"}, "call": call});
        for _ in 0..rows {
            match self
                .writer
                .segment_bytes()
                .is_none_or(|bytes| bytes >= SEGMENT_BYTES)
            {
                true => self
                    .writer
                    .start_segment(Timestamp::now(), &opened)
                    .unwrap(),
                false => self
                    .writer
                    .append(Timestamp::now(), &read, Durability::Written)
                    .unwrap(),
            };
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [programs, socket] =
        [1, 2].map(|position| std::env::args().nth(position).expect("two folders"));
    let mut host = Host::new();
    for rows in [100_000, 1_000_000] {
        host.grow_by(rows - host.writer.rows());
        verification(programs.as_ref(), &host);
        // The slowest start is that with a full last segment.
        while host.writer.segment_bytes() < Some(SEGMENT_BYTES - 4096) {
            host.grow_by(1);
        }
        start_up(programs.as_ref(), &host);
    }
    shipping(&socket).await;
}

fn median(work: impl Fn() -> Duration) -> Duration {
    let mut times = [(); 5].map(|()| work());
    times.sort();
    times[2]
}

fn verification(programs: &Path, host: &Host) {
    let run = || {
        let mut command = Command::new("time");
        command
            .args(["-f", "%M"])
            .arg(programs.join("sysknife"))
            .current_dir(host.folder.path());
        let output = command
            .args(["audit", "verify", "--pubkey", "audit.pub", "audit"])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr)
            .unwrap()
            .lines()
            .last()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let time = median(|| (Instant::now(), run()).0.elapsed());
    let rows = host.writer.rows();
    let megabytes = run() * 1024. / 1e6;
    println!(
        "verifying {rows} rows: {:.0} a second, in {megabytes:.1} MB",
        rows as f64 / time.as_secs_f64()
    );
}

fn start_up(programs: &Path, host: &Host) {
    let time = median(|| {
        let copy = TempDir::new().unwrap();
        let root = copy.path().display();
        let script = format!(
            "cp -r {} {root}/state; chmod -R go= {root}; sync",
            host.folder.path().display()
        );
        assert!(
            Command::new("sh")
                .args(["-ec", &script])
                .status()
                .unwrap()
                .success()
        );
        let config = copy.path().join("daemon.toml");
        fs::write(
            &config,
            format!("socket = '{root}/socket'\nstate_dir = '{root}/state'\n"),
        )
        .unwrap();

        let start = Instant::now();
        let mut daemon = Command::new(programs.join("sysknifed"));
        let mut daemon = daemon
            .arg("--config")
            .arg(config)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while UnixStream::connect(copy.path().join("socket")).is_err() {
            assert!(daemon.try_wait().unwrap().is_none(), "the daemon has ended");
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut ask = Command::new(programs.join("sysknife"));
        assert!(
            ask.args(["pending", "--socket", &format!("{root}/socket")])
                .output()
                .unwrap()
                .status
                .success()
        );
        let time = start.elapsed();
        daemon
            .kill()
            .and_then(|()| daemon.wait())
            .map(|_| time)
            .unwrap()
    });
    println!(
        "the daemon's first answer with {} rows, the last segment full: {time:.0?}",
        host.writer.rows()
    );
}

async fn shipping(socket: &str) {
    let url = |role: &str| format!("postgresql://{role}@/postgres?host={socket}");
    let sql = |sql: &str| {
        let output = Command::new("psql")
            .args([&url("postgres"), "-Atc", sql])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    sql(SCHEMA);
    sql(&(0..HOSTS)
        .map(|number| format!("create role host{number} login in role sysknife_shipper;"))
        .collect::<String>());

    let mut hosts: Vec<_> = (0..HOSTS).map(|_| Host::new()).collect();
    for rows in [1000, 10] {
        for host in hosts.iter_mut() {
            host.grow_by(rows);
        }
        let notes: Vec<_> = hosts
            .iter()
            .map(|host| host.writer.checkpoint().unwrap().unwrap())
            .collect();
        let start = Instant::now();
        let ship = async |at: usize| {
            let host = &hosts[at];
            let database = Database::connect(&url(&format!("host{at}"))).await.unwrap();
            let source = Source::Files(host.folder.path().join("audit"));
            assert_eq!(
                database
                    .ship(&source, host.writer.first_key(), &notes[at])
                    .await
                    .unwrap()
                    .rows,
                rows
            );
        };
        stream::iter(0..HOSTS)
            .for_each_concurrent(AT_ONCE, ship)
            .await;
        let rate = HOSTS as f64 / start.elapsed().as_secs_f64();
        println!(
            "{HOSTS} hosts ship {rows} rows each: {rate:.0} hosts and {:.0} rows a second",
            rate * rows as f64
        );
    }

    let inquiry = Inquiry {
        keys: None,
        approvers: None,
        silent_after: Duration::from_secs(3600),
        history: None,
    };
    let start = Instant::now();
    let database = Database::connect(&url("postgres")).await.unwrap();
    let fleet = database.verify(&inquiry).await.unwrap();
    assert!(fleet.status == Status::Intact);
    println!(
        "verifying their {} rows in the database: {:.1?}",
        fleet.rows,
        start.elapsed()
    );
    let size = |table| {
        sql(&format!(
            "select pg_total_relation_size('{table}') / count(*) from {table}"
        ))
    };
    println!(
        "bytes on disk: {} a row, {} a checkpoint",
        size("sysknife.rows").trim(),
        size("sysknife.checkpoints").trim()
    );
}
