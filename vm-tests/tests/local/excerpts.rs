//! Reading a file by its lines.

use crate::prelude::*;

#[test]
fn tail_and_pattern_select_whole_lines_of_plain_and_compressed_files() {
    let daemon = LocalDaemon::start();
    let path = daemon.path("app.log");
    let lines: String = (1..=50_000)
        .map(|number| format!("Line {number}\r\n"))
        .collect();
    fs::write(&path, [lines.as_bytes(), b"caf\xe9"].concat()).unwrap();
    Finished::of(std::process::Command::new("gzip").args(["--keep", &path])).succeeded();
    let mut agent = daemon.agent();

    for path in [path.clone(), format!("{path}.gz")] {
        let mut read = |mut args: Value| {
            args["path"] = json!(path);
            agent.read("file.read", args)
        };
        assert_eq!(
            read(json!({"tail": 2}))["content"],
            "Line 50000\r\ncaf\u{fffd}"
        );
        assert_eq!(read(json!({"tail": 9, "length": 20}))["truncated"], true);
        assert_eq!(read(json!({"pattern": "LINE"}))["matches"], 0);
        let first = read(json!({"pattern": "^line 777.$", "length": 25}));
        assert_eq!(
            (&first["content"], &first["matches"]),
            (&json!("Line 7770\r\nLine 7771\r\n"), &json!(10))
        );
        let rest = read(json!({"pattern": "^line 777.$", "offset": first["next_offset"]}));
        assert_eq!(rest["matches"], 8);
    }

    let mut refusal = |args: Value| {
        agent
            .attempt("read", json!({"action": "file.read", "args": args}))
            .unwrap_err()
    };
    assert_mentions(
        refusal(json!({"path": path, "pattern": "sshd["})),
        "regular expression",
    );
    let packed = fs::read(format!("{path}.gz")).unwrap();
    fs::write(&path, &packed[..9000]).unwrap();
    assert_mentions(
        refusal(json!({"path": path, "tail": 1})),
        "cannot decompress",
    );
}
