use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

struct Listening {
    process: Agent,
    url: String,
}

impl Listening {
    fn start(command: Command) -> Self {
        let mut process = Agent::spawn(command);
        Self {
            url: process.next_line().trim_end().into(),
            process,
        }
    }

    fn token(&self) -> &str {
        self.url.split_once("token=").unwrap().1
    }

    /// `headers` end with a line break each.
    fn begin(&self, request_line: &str, headers: &str, body: &Value) -> TcpStream {
        let address = self.url.split('/').nth(2).unwrap();
        let mut connection = TcpStream::connect(address).unwrap();
        let body = body.to_string();
        let host = if headers.contains("Host:") {
            String::new()
        } else {
            format!("Host: {address}\r\n")
        };
        write!(
            connection,
            "{request_line} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        connection
    }

    fn send(&self, request_line: &str, headers: &str, body: &Value) -> String {
        let mut response = String::new();
        self.begin(request_line, headers, body)
            .read_to_string(&mut response)
            .unwrap();
        response
    }

    fn post(&self, headers: &str, body: &Value) -> String {
        self.send(
            "POST /mcp",
            &format!("Authorization: Bearer {}\r\n{headers}", self.token()),
            body,
        )
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.process.kill();
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

#[test]
fn the_listener_needs_its_token_and_a_local_origin() {
    let desk = Desk::new();
    let listening = Listening::start(desk.proxy_command(&["--listen", "0"]));
    assert!(listening.url.starts_with("http://127.0.0.1:"));
    let call = request("tools/call", modern(params("a", json!({}))));
    for (response, status) in [
        (listening.send("POST /mcp", "", &call), 401),
        (
            listening.send("POST /mcp?token=", "Authorization: Bearer wrong\r\n", &call),
            401,
        ),
        (
            listening.post("Origin: https://localhost.example.org\r\n", &call),
            403,
        ),
        (listening.post("Origin: null\r\n", &call), 403),
        (listening.post("Host: example.org\r\n", &call), 403),
        (listening.post("Mcp-Session-Id: none\r\n", &call), 404),
        (listening.post("Mcp-Name: other\r\n", &call), 400),
        (listening.post("", &json!("no message")), 400),
        (
            listening.send(&format!("GET /mcp?token={}", listening.token()), "", &call),
            405,
        ),
    ] {
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{status}: {response}"
        );
    }
    assert_eq!(desk.calls_received(), 0);
    assert_mentions(
        listening.post(
            "Origin: http://localhost:5173\r\nMcp-Name: =?base64?YQ==?=\r\n",
            &call,
        ),
        "done",
    );
}

#[test]
fn clients_without_a_session_may_use_the_same_ids_and_share_the_quota() {
    let desk = Desk::new();
    desk.write("task.json", r#"{"tools": {"work": {"max_calls": 3}}}"#);
    let listening =
        Listening::start(desk.proxy_command(&["--listen", "0", "--task", &desk.path("task.json")]));
    let token = listening.token();
    let address = &listening;
    let begin = |client: usize| {
        let call = json!({"name": "work", "arguments": {"steps": 2, "reply": format!("for {client}.")}, "_meta": {"progressToken": "p"}});
        address.begin(
            &format!("POST /mcp?token={token}"),
            "Accept: text/event-stream\r\n",
            &request("tools/call", modern(call)),
        )
    };
    let connections: Vec<_> = (0..100).map(begin).collect();
    let responses: Vec<_> = connections
        .into_iter()
        .map(|connection| std::io::read_to_string(connection).unwrap())
        .collect();
    for (client, response) in responses
        .iter()
        .enumerate()
        .filter(|(_, response)| !response.contains("task.quota"))
    {
        assert_mentions(response, &format!("for {client}."));
        assert_eq!(
            response.matches(r#""progressToken": "p""#).count(),
            2,
            "{response}"
        );
    }
    assert!(
        responses
            .iter()
            .all(|response| response.replace(' ', "").contains(r#""id":1,"#))
    );
    assert_eq!(desk.calls_received(), 3);
}

#[test]
fn hanging_up_cancels_a_call_that_has_no_session() {
    let desk = Desk::new();
    let inner = Listening::start(desk.proxy_command(&["--listen", "0"]));
    let outer = Listening::start(desk.command(&["proxy", "--listen", "0", "--url", &inner.url]));
    let connection = outer.begin(
        &format!("POST /mcp?token={}", outer.token()),
        "",
        &request("tools/call", modern(params("hang", json!({})))),
    );
    eventually("the call has arrived", || desk.calls_received() == 1);
    drop(connection);
    eventually("the server is told", || {
        desk.received().contains("notifications/cancelled")
    });
    assert_eq!(
        desk.outcomes(),
        ["passed", "passed", "cancelled", "cancelled"]
    );
}

#[test]
fn a_conversation_crosses_every_pair_of_transports_and_ends_with_the_client() {
    let desk = Desk::new();
    let inner = Listening::start(desk.proxy_command(&["--listen", "0"]));
    let mut middle = desk.command(&[
        "proxy",
        "--listen",
        "0",
        "--url",
        inner.url.split('?').next().unwrap(),
    ]);
    middle
        .args(["--header", "Authorization: Bearer ${TOKEN}"])
        .env("TOKEN", inner.token());
    let middle = Listening::start(middle);
    let mut agent = Agent::connect(desk.command(&["proxy", "--url", &middle.url]));

    let asking = agent.begin("tools/call", params("ask", json!({})));
    assert_eq!(agent.next_message()["method"], "elicitation/create");
    let lines = [
        r#"{"id":ID,"result":{}}"#,
        r#"{"method":"notifications/tools/list_changed"}"#,
    ];
    agent.begin("tools/call", params("print", json!({"lines": lines})));
    assert_mentions(agent.next_line() + &agent.next_line(), "list_changed");
    agent.send(&json!({"jsonrpc": "2.0", "id": asking, "result": {"action": "accept"}}));
    assert_eq!(outcome_of(&agent.finish(asking)), "accept");

    let pids = agent.outcome("spawn", json!({}));
    assert_eq!(agent.exit_code(), Some(0));
    eventually("the session's server is gone", || {
        pids.split(' ')
            .all(|pid| !fs::exists(format!("/proc/{pid}")).unwrap())
    });
    assert_omits(json!(desk.journal()), inner.token());
}

#[test]
fn a_session_that_the_server_has_forgotten_is_started_again() {
    let desk = Desk::new();
    let listening = Listening::start(desk.proxy_command(&["--listen", "0"]));
    let mut agent = Agent::connect(desk.command(&["proxy", "--url", &listening.url]));
    assert_eq!(agent.outcome("die", json!({})), "unknown");
    eventually("the session has ended", || {
        agent.outcome("a", json!({})) == "done"
    });
    assert_eq!(desk.received().matches(r#""initialize""#).count(), 2);
}

#[test]
fn a_server_that_is_down_or_refuses_fails_the_call_with_the_cause() {
    let desk = Desk::new();
    let listening = Listening::start(desk.proxy_command(&["--listen", "0"]));
    let mut agent =
        Agent::spawn(desk.command(&["proxy", "--url", listening.url.split('?').next().unwrap()]));
    for words in ["HTTP 401", "--header"] {
        assert_mentions(agent.tool("a", json!({})), words);
    }
    drop(listening);
    eventually("it cannot be reached", || {
        agent
            .tool("a", json!({}))
            .to_string()
            .contains("cannot be reached")
    });
    assert_eq!(desk.outcomes().last().unwrap(), "failed");
}
