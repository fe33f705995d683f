//! A home of its own, and the routes from a client to a server.

use std::cell::RefCell;
use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use sysknife_vm_tests::{Agent, Finished, programs};
use tempfile::TempDir;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
static INSTALLED: LazyLock<String> = LazyLock::new(|| install(&[]));

/// Returns the folder.
pub fn install(options: &[&str]) -> String {
    Finished::of(Command::new(format!("{HERE}/build-servers")).args(options))
        .succeeded()
        .trim()
        .into()
}

/// A program and its arguments.
pub type Words = Vec<String>;

pub fn words(words: &[&str]) -> Words {
    words.iter().map(|word| word.to_string()).collect()
}

pub fn reference_server(name: &str, argument: &str) -> Words {
    let script = format!(
        "{}/node_modules/@modelcontextprotocol/server-{name}/dist/index.js",
        *INSTALLED
    );
    words(&[&format!("{}/node", *INSTALLED), &script, argument])
}

pub fn python(arguments: &[&str]) -> Words {
    words(
        &[
            &[
                "env",
                &format!("PYTHONPATH={}/site", *INSTALLED),
                &format!("{}/python", *INSTALLED),
            ],
            arguments,
        ]
        .concat(),
    )
}

pub fn script(name: &str) -> String {
    format!("{HERE}/servers/{name}")
}

pub fn proxy(options: &[String]) -> Words {
    [
        &words(&[programs().join("sysknife").to_str().unwrap(), "proxy"]),
        options,
    ]
    .concat()
}

pub struct Stage {
    home: TempDir,
    listeners: RefCell<Vec<Agent>>,
}

impl Stage {
    pub fn new() -> Self {
        Self {
            home: TempDir::new().unwrap(),
            listeners: RefCell::default(),
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.home
            .path()
            .canonicalize()
            .unwrap()
            .join(name)
            .display()
            .to_string()
    }

    pub fn command(&self, words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.path(""))
            .env_clear();
        command.envs([("HOME", &*self.path("")), ("PATH", "/usr/bin:/bin")]);
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Finished::of(&mut self.command(&words(&["sh", "-ec", script]))).succeeded()
    }

    /// `authority.pem`, and `server.pem` with `server.key` for 127.0.0.1.
    pub fn make_certificates(&self) {
        self.sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
            $new -subj /CN=authority -keyout authority.key -out authority.pem
            $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1");
    }

    /// Returns its first line, which says where it listens.
    #[track_caller]
    pub fn start(&self, words: &[String]) -> String {
        let mut command = self.command(words);
        command.stderr(
            File::options()
                .create(true)
                .append(true)
                .open(self.path("listeners.log"))
                .unwrap(),
        );
        let mut listener = Agent::spawn(command);
        let line = listener.next_line();
        self.listeners.borrow_mut().push(listener);
        assert!(line.contains("://127.0.0.1:"), "{words:?} does not listen");
        line.trim().into()
    }

    /// `transport` is `streamableHttp` or `sse`.
    pub fn start_everything(&self, transport: &str) -> String {
        let mut words = reference_server("everything", transport);
        words.insert(1, format!("--require={}", script("on_loopback.cjs")));
        self.start(&words) + if transport == "sse" { "/sse" } else { "/mcp" }
    }

    /// A route has a `command` or a `url`. Returns the one that leads to it through the proxy.
    pub fn proxied(&self, mut route: Value, listens: bool) -> Value {
        let [command, url] =
            ["command", "url"].map(|field| route.as_object_mut().unwrap().remove(field));
        let options = match command {
            Some(command) => [words(&["--"]), serde_json::from_value(command).unwrap()].concat(),
            None => words(&["--url", url.unwrap().as_str().unwrap()]),
        };
        match listens {
            true => {
                route["url"] = self
                    .start(&proxy(&[words(&["--listen", "0"]), options].concat()))
                    .into()
            }
            false => route["command"] = proxy(&options).into(),
        }
        route
    }

    /// Directly, through the proxy on stdio, and through its listener.
    pub fn routes(&self, server: impl Fn() -> Value) -> [Value; 3] {
        [
            server(),
            self.proxied(server(), false),
            self.proxied(server(), true),
        ]
    }

    /// What the client saw on each route.
    #[track_caller]
    pub fn typescript_client(&self, routes: &[Value]) -> Vec<Value> {
        let client = [
            format!("{}/node", *INSTALLED),
            script("typescript_client.cjs"),
            json!(routes).to_string(),
        ];
        seen_by(
            self.command(&client)
                .env("NODE_PATH", format!("{}/node_modules", *INSTALLED)),
        )
    }

    #[track_caller]
    pub fn python_client(&self, tour: &str, routes: &[Value]) -> Vec<Value> {
        seen_by(&mut self.command(&python(&[
            &script("python_client.py"),
            tour,
            &json!(routes).to_string(),
        ])))
    }

    /// Of each call and each call's end, in a journal that verifies.
    #[track_caller]
    pub fn outcomes(&self) -> Vec<String> {
        let sysknife = programs().join("sysknife");
        let rows = self.sh(&format!(
            "cd .local/state/sysknife; '{}' audit verify --pubkey audit.pub audit >&2; cat audit/*.jsonl",
            sysknife.display()
        ));
        sysknife_vm_tests::events(&rows)
            .iter()
            .filter_map(|event| event["outcome"].as_str().map(String::from))
            .collect()
    }
}

#[track_caller]
fn seen_by(client: &mut Command) -> Vec<Value> {
    serde_json::from_str(&Finished::of(client).succeeded()).unwrap()
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.listeners
            .get_mut()
            .iter_mut()
            .rev()
            .for_each(Agent::kill);
        // Shown only if the test has failed.
        eprint!(
            "{}",
            fs::read_to_string(self.path("listeners.log")).unwrap_or_default()
        );
    }
}
