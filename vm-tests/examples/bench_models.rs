//! Each local model, on 2 and 20 kB of this project's manual that it has not seen. The argument is the folder of release
//! programs, and the models must have been pulled.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use sysknife_vm_tests::Agent;
use sysknife_vm_tests::timing::{median, megabytes, timed};

const TIERS: [(&str, &str); 4] = [
    ("patterns", ""),
    (
        "embeddings",
        "embeddings = 'sentence-transformers/all-MiniLM-L6-v2'",
    ),
    ("entities", "entities = 'dslim/bert-base-NER'"),
    (
        "a classifier",
        "classifier = [{ model = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english', label = 'NEGATIVE', detects = 'toxicity' }]",
    ),
];
const PAGES: [&str; 9] = [
    "architecture",
    "content",
    "guard",
    "install",
    "usage",
    "setup",
    "proxy",
    "fleet",
    "audit-format",
];

fn main() {
    let program =
        Path::new(&std::env::args().nth(1).expect("a folder of programs")).join("sysknife");
    let page = |name| {
        fs::read_to_string(format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let manual: Vec<char> = PAGES.map(page).concat().chars().collect();
    let (short, long) = manual.split_at(11 * 2000);

    for (tier, setting) in TIERS {
        let home = tempfile::tempdir().unwrap();
        let policy = home.path().join("policy.toml");
        fs::write(
            &policy,
            format!("[models]\ndeadline_seconds = 8\n{setting}"),
        )
        .unwrap();
        let start = |words: [&str; 2]| {
            let mut command = Command::new(&program);
            command
                .args(words)
                .arg("--policy")
                .arg(&policy)
                .env("XDG_RUNTIME_DIR", home.path());
            Agent::spawn(command)
        };
        let mut server = (!setting.is_empty()).then(|| start(["models", "serve"]));
        let loading = timed(|| {
            server
                .iter_mut()
                .for_each(|server| assert!(!server.next_line().is_empty()))
        });

        let mut scan = start(["scan", "--batch"]);
        let mut late = 0;
        let [short, long] = [(short, 2000), (long, 20_000)].map(|(text, size)| {
            median(text.chunks_exact(size).map(|piece| {
                timed(|| {
                    scan.send(&json!({"text": String::from_iter(piece)}));
                    late += usize::from(scan.next_message()["unheard"][0].is_object());
                })
            }))
        });
        print!("{tier}: {short:.1?} for 2 kB, {long:.1?} for 20 kB, {late} past the deadline");
        if let Some(mut server) = server {
            let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| megabytes(server.pid(), field));
            print!("; starts in {loading:.1?}; {resident:.0} MB, at most {peak:.0} MB");
            server.kill();
        }
        println!();
    }
}
