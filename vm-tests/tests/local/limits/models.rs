//! The model server, and what is sent to it.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};

use super::*;

const TINY: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../models/bert/tests/reference/bert"
);
const SOCKET: &str = "run/sysknife/models.sock";

limits! {
    quick {
        a_policy_has_at_most_8_classifiers: limit(8, "more than 8", classifiers),
    }
    quick_to_refuse {}
    slow {
        the_models_read_at_most_2_mib_of_a_message: limit(2 * MIB, "first 2 MiB", text).within(256, 20),
        the_model_server_has_at_most_256_requests: limit(256, "in time", requests).within(1024, 20),
        a_request_to_the_models_has_at_most_16_mib: limit(16 * MIB, "no answer", request).within(256, 20),
        a_proxy_has_at_most_32_answers_with_the_models: limit(32, "only 32 are kept", readings).within(256, 20),
    }
}

fn name_classifiers(bench: &Bench, count: usize, deadline_seconds: u8) {
    let classifier = "[[models.classifier]]\nmodel = 'test/tiny'\nlabel = 'label_0'\ndetects = 'toxicity'\nthreshold = 1.0\n";
    let policy = format!(
        "[models]\ndeadline_seconds = {deadline_seconds}\n{}",
        classifier.repeat(count)
    );
    bench.write(".config/sysknife/policy.toml", &policy);
}

fn serve(bench: &Bench, deadline_seconds: u8) -> Agent {
    name_classifiers(bench, 1, deadline_seconds);
    bench
        .run(&["models", "pull", "test/tiny", "--from", TINY], "")
        .unwrap();
    let mut server = Agent::spawn(bench.command(&["models", "serve"]));
    server.next_line();
    server
}

fn is_heard(bench: &Bench, bytes: usize) -> Tried {
    let answer = bench.feed(&["--json", "scan"], &prose(bytes)).json();
    expect(
        answer["verdict"] == "allow" && answer["unheard"][0].is_null(),
        &answer["unheard"],
    )
}

fn classifiers(bench: &Bench, count: usize) -> Tried {
    name_classifiers(bench, count, 1);
    bench.run(&["check", "ls"], "").map(drop)
}

fn text(bench: &Bench, bytes: usize) -> Tried {
    let _server = serve(bench, 8);
    is_heard(bench, bytes)
}

fn requests(bench: &Bench, count: usize) -> Tried {
    let _server = serve(bench, 2);
    let _unfinished: Vec<_> = (1..count)
        .map(|_| UnixStream::connect(bench.path(SOCKET)).unwrap())
        .collect();
    is_heard(bench, 100)
}

/// A real request, with blanks before it.
fn request(bench: &Bench, bytes: usize) -> Tried {
    name_classifiers(bench, 1, 1);
    let listener = stand_in(bench);
    is_heard(bench, 100).unwrap_err();
    let request = std::io::read_to_string(listener.accept().unwrap().0).unwrap();
    let _server = serve(bench, 8);
    let mut server = UnixStream::connect(bench.path(SOCKET)).unwrap();
    let _ = write!(server, "{}", padded(bytes, "", request.trim_end()))
        .and_then(|()| server.shutdown(Shutdown::Write));
    expect(
        std::io::read_to_string(server).is_ok_and(|answer| answer.starts_with('{')),
        "no answer",
    )
}

/// It never answers.
fn stand_in(bench: &Bench) -> UnixListener {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(bench.path("run/sysknife"))
        .unwrap();
    UnixListener::bind(bench.path(SOCKET)).unwrap()
}

fn readings(bench: &Bench, count: usize) -> Tried {
    name_classifiers(bench, 1, 8);
    let listener = stand_in(bench);
    listener.set_nonblocking(true).unwrap();
    let result = json!({"result": {"content": [{"type": "text", "text": prose(100)}]}});
    bench.write("answers/get_note.json", &result.to_string());
    let mut agent = Agent::connect(bench.command(&["proxy", "--", "python3", proxy::TOY]));
    for _ in 0..count {
        agent.begin("tools/call", json!({"name": "get_note"}));
    }
    all_of(count, callers(count, 32, || listener.accept()).len())
}
