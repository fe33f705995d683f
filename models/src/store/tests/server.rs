//! A hub and its CDN on loopback, which answer as huggingface.co does.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use sha1::{Digest as _, Sha1};

use crate::store::digest::Digest;

#[derive(Default)]
pub struct Script {
    pub commit: String,
    pub files: BTreeMap<&'static str, &'static str>,
    /// A status and headers, in place of the answer to each path that ends so.
    pub instead: Option<(&'static str, String)>,
    /// What the CDN sends in place of the weights.
    pub tampered: Option<&'static str>,
    /// Before each byte of the weights.
    pub pause: Duration,
    /// The method and the path, and whether it came with the token.
    pub requests: Vec<(String, bool)>,
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    cdn: String,
    script: Arc<Mutex<Script>>,
}

impl Server {
    pub fn start(script: Script) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [url, cdn] = listeners
            .each_ref()
            .map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let server = Self {
            url,
            cdn,
            script: Arc::new(Mutex::new(script)),
        };
        for listener in listeners {
            let server = server.clone();
            thread::spawn(move || {
                listener
                    .incoming()
                    .flatten()
                    .for_each(|stream| drop(server.serve(stream)))
            });
        }
        server
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Since the last call.
    pub fn downloads(&self) -> usize {
        self.script()
            .requests
            .drain(..)
            .filter(|request| request.0.starts_with("GET /acme"))
            .count()
    }

    fn serve(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let lines: Vec<_> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let [method, path, _] = lines[0].split(' ').collect::<Vec<_>>()[..] else {
            panic!("{lines:?}")
        };
        self.script().requests.push((
            format!("{method} {path}"),
            lines.iter().any(|line| line.ends_with("Bearer secret")),
        ));
        let (head, body) = self.answer(path);
        let head = format!(
            "HTTP/1.1 {head}\nconnection: close\ncontent-length: {}\n\n",
            body.len()
        );
        stream.write_all(head.replace('\n', "\r\n").as_bytes())?;
        let pause = if path.starts_with("/cdn") {
            self.script().pause
        } else {
            Duration::ZERO
        };
        for byte in body.bytes().filter(|_| method == "GET") {
            thread::sleep(pause);
            stream.write_all(&[byte])?;
        }
        Ok(())
    }

    fn answer(&self, path: &str) -> (String, &'static str) {
        let script = self.script();
        if let Some((_, head)) = script
            .instead
            .as_ref()
            .filter(|instead| path.ends_with(instead.0))
        {
            return (head.clone(), "");
        }
        let (place, file) = match path.splitn(6, '/').collect::<Vec<_>>()[..] {
            ["", "acme", "bert", "resolve", _, file] => ("hub", file),
            _ => path[1..].split_once('/').unwrap(),
        };
        let Some(&body) = script.files.get(file) else {
            return ("404 No\nx-error-code: EntryNotFound".into(), "");
        };
        let git = hex::encode(Sha1::digest(format!("blob {}\0{body}", body.len())));
        let Digest { sha256, bytes } = Digest::of(body.as_bytes());
        let found = format!("302 Found\nx-repo-commit: {}", script.commit);
        match place {
            "cdn" => (
                format!("200 OK\netag: \"{}\"", "0".repeat(64)),
                script.tampered.unwrap_or(body),
            ),
            "small" => (format!("200 OK\netag: W/\"{git}\""), body),
            _ if file.ends_with(".safetensors") => {
                let linked = format!("x-linked-etag: \"{sha256}\"\nx-linked-size: {bytes}");
                (
                    format!("{found}\n{linked}\nlocation: {}/cdn/{file}", self.cdn),
                    "moved",
                )
            }
            _ => (format!("{found}\nlocation: /small/{file}"), "moved"),
        }
    }
}
