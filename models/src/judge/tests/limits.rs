use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use super::*;
use crate::judge::endpoint::MAX_REPLY_BYTES;

const LATE: &str = "did not answer within 0.3 s";

fn hasty(settings: Settings) -> Judge {
    judge(&Settings {
        deadline_seconds: 0.3,
        ..settings
    })
}

fn drip(stream: &mut TcpStream, start: &[u8]) -> io::Result<()> {
    stream.write_all(start)?;
    loop {
        stream.write_all(b"a")?;
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_silent_server_is_given_up_at_the_deadline() {
    let server = Server::writing(|_, stream| stream.read(&mut [0]).map(drop));
    assert_eq!(
        APIS.map(|api| cause(&hasty(server.settings(api)))),
        [LATE; 2]
    );
}

#[test]
fn a_slow_drip_does_not_put_the_deadline_off() {
    for start in [
        "HTTP/1.1 200 OK\r\nheader: ",
        "HTTP/1.1 200 OK\r\ncontent-length: 60000\r\n\r\n",
    ] {
        let server = Server::writing(move |_, stream| drip(stream, start.as_bytes()));
        assert_eq!(cause(&hasty(server.settings(Api::OpenAi))), LATE);
    }
}

#[test]
fn a_tls_handshake_that_drips_does_not_put_the_deadline_off() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = Some(format!("https://{}/v1", listener.local_addr().unwrap()));
    let start_of_long_record = [22, 3, 3, 0x3f, 0];
    thread::spawn(move || drip(&mut listener.accept()?.0, &start_of_long_record));
    assert_eq!(
        cause(&hasty(Settings {
            url,
            ..Settings::default()
        })),
        LATE
    );
}

#[test]
fn an_answer_over_the_limit_is_not_read() {
    let server = Server::answering(|request| request.saying(&" ".repeat(MAX_REPLY_BYTES as usize)));
    assert_eq!(cause(&server.judge()), "gave an answer that is too long");
}

#[test]
fn a_server_that_asks_for_a_pause_is_left_alone() {
    for (status, header, seconds) in [
        (429, "retry-after: 120\r\n", 120),
        (529, "retry-after: 90.5\r\n", 91),
        (503, "retry-after: 1e99\r\n", 3600),
        (429, "retry-after: Fri, 31 Dec 2100 23:59:59 GMT\r\n", 3600),
        (429, "retry-after: NaN\r\n", 30),
        (529, "", 30),
    ] {
        let server = Server::answering(move |_| reply(status, header, "{}"));
        let judge = server.judge();
        assert_eq!(
            cause(&judge),
            format!("asked for a pause, which ends in {seconds} s")
        );
        assert!(
            ask(&judge, "another")
                .unwrap_err()
                .starts_with("asked for a pause")
        );
        assert!(judge.trouble().unwrap().starts_with("asked for a pause"));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_spent_budget_stops_requests_but_not_remembered_verdicts() {
    let server = Server::answering(|request| request.verdict("hostile"));
    let judge = judge(&Settings {
        requests_per_hour: 2,
        ..server.settings(Api::OpenAi)
    });
    assert_eq!(
        ["one", "one", "two"].map(|text| ask(&judge, text).unwrap()),
        [true; 3]
    );

    assert_eq!(cause(&judge), "has spent its hourly budget of 2");
    assert_eq!(judge.trouble(), Some(cause(&judge)));
    assert_eq!((ask(&judge, "one"), server.requests().len()), (Ok(true), 2));
}

#[test]
fn a_server_that_is_down_costs_no_budget() {
    // The near end of a connection keeps a port on which nothing listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near_end = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = Some(format!("http://{}/v1", near_end.local_addr().unwrap()));
    let judge = judge(&Settings {
        url,
        requests_per_hour: 1,
        ..Settings::default()
    });
    assert_eq!(
        [cause(&judge), cause(&judge), judge.trouble().unwrap()],
        ["cannot be reached"; 3]
    );
}

#[test]
fn a_verdict_is_remembered_and_a_failure_is_not() {
    let has_failed = AtomicBool::new(false);
    let server = Server::answering(
        move |request| match has_failed.swap(true, Ordering::Relaxed) {
            true => request.verdict("hostile"),
            false => request.saying("Bananas."),
        },
    );
    let judge = server.judge();
    assert_eq!(
        [(); 3].map(|()| ask(&judge, "a text").ok()),
        [None, Some(true), Some(true)]
    );
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_slow_question_is_shared_by_its_equals_and_holds_up_no_other() {
    let gate = Arc::new(Barrier::new(2));
    let servers_gate = gate.clone();
    let server = Server::answering(move |request| {
        if request.message().contains("slow") {
            servers_gate.wait();
            servers_gate.wait();
        }
        request.verdict("hostile")
    });
    let judge = server.judge();
    thread::scope(|scope| {
        let askers = [(); 8].map(|()| scope.spawn(|| ask(&judge, "slow")));
        gate.wait();
        let quick = ask(&judge, "quick");
        gate.wait();
        assert_eq!(quick, Ok(true));
        assert!(
            askers
                .into_iter()
                .all(|asker| asker.join().unwrap() == Ok(true))
        );
    });
    assert_eq!(server.requests().len(), 2);
}
