//! A judge on loopback that follows a script.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use sysknife_models_protocol::settings::Api;

use crate::judge::{Judge, Settings};

pub const KEY: &str = "the-operators-own";

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone)]
pub struct Request {
    /// Such as `GET /v1/models`.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Server {
    pub fn answering(script: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::writing(move |request, stream| stream.write_all(script(request).as_bytes()))
    }

    pub fn writing(
        script: impl Fn(&Request, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let script = Arc::new(script);
        let requests = server.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let script = script.clone();
                let requests = requests.clone();
                thread::spawn(move || {
                    let request = Request::read(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    script(&request, &mut stream).ok()
                });
            }
        });
        server
    }

    pub fn settings(&self, api: Api) -> Settings {
        let url = Some(self.url.clone());
        let key_variable = Some("JUDGE_KEY".into());
        Settings {
            api,
            url,
            key_variable,
            model: "small".into(),
            deadline_seconds: 60.0,
            ..Settings::default()
        }
    }

    pub fn judge(&self) -> Judge {
        judge(&self.settings(Api::OpenAi))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

/// Every variable holds [`KEY`], and the real environment is not read.
pub fn judge(settings: &Settings) -> Judge {
    Judge::with_variables(settings, |_| Some(KEY.into())).unwrap()
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let target = lines.next()?.rsplit_once(' ')?.0.into();
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.into()))
        };
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            target,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    pub fn message(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
    }

    pub fn verdict(&self, verdict: &str) -> String {
        let code = self
            .message()
            .lines()
            .next()
            .unwrap()
            .strip_prefix("BEGIN ")
            .unwrap();
        self.saying(&json!({"code": code, "verdict": verdict}).to_string())
    }

    /// In the shape of the API that was called, after some thinking.
    pub fn saying(&self, text: &str) -> String {
        let body = if self.target.ends_with("/messages") {
            let content =
                json!([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]);
            json!({"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"})
        } else {
            let message = json!({"role": "assistant", "reasoning_content": "Hm.", "content": text, "refusal": null});
            json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
        };
        reply(200, "", &body.to_string())
    }
}

/// Each of `headers` ends its own line.
pub fn reply(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}
