//! The official conformance suite. It needs Node.js 22, so only `scripts/test --full` runs it.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use sysknife_vm_tests::Finished;

use crate::stage::{Stage, install, reference_server, words};

/// The status of each check, by its scenario and id.
fn checks(stage: &Stage, url: &Value) -> BTreeMap<String, String> {
    let suite = install(&["--conformance"]);
    let results = tempfile::tempdir().unwrap();
    let program = [
        format!("{suite}/node"),
        format!("{suite}/node_modules/.bin/conformance"),
    ];
    let options = words(&[
        "server",
        "--suite",
        "all",
        "--url",
        url.as_str().unwrap(),
        "--output-dir",
    ]);
    // It fails even directly: most scenarios call tools that this server does not have.
    let run = Finished::of(stage.command(&program).args(options).arg(results.path()));
    let mut statuses = BTreeMap::new();
    for folder in fs::read_dir(results.path()).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let (scenario, _time) = name.split_once("-20").unwrap();
        let checks: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        for check in checks.iter().filter(|check| check["status"] != "INFO") {
            let [id, status] = ["id", "status"].map(|field| check[field].as_str().unwrap());
            statuses.insert(format!("{scenario}: {id}"), status.to_owned());
        }
    }
    assert!(!statuses.is_empty(), "{}{}", run.stdout, run.stderr);
    statuses
}

#[test]
fn every_check_that_passes_directly_passes_through_the_proxy() {
    let stage = Stage::new();
    let http = json!({"url": stage.start_everything("streamableHttp")});
    let stdio = json!({"command": reference_server("everything", "stdio")});

    let direct = checks(&stage, &http["url"]);
    assert_eq!(
        (
            direct
                .values()
                .filter(|status| *status == "SUCCESS")
                .count(),
            direct.len()
        ),
        (13, 36),
        "{direct:#?}"
    );

    // The server accepts any Host, and the proxy does not.
    let gained = "server-dns-rebinding-protection: localhost-host-rebinding-rejected";
    assert_eq!(direct[gained], "FAILURE");
    let mut expected = direct;
    expected.insert(gained.into(), "SUCCESS".into());
    for server in [http, stdio] {
        assert_eq!(
            checks(&stage, &stage.proxied(server.clone(), true)["url"]),
            expected,
            "{server}"
        );
    }
}
