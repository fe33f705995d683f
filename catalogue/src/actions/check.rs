use std::net::IpAddr;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::network::{Address, DnsName};
use super::prelude::*;
use crate::lines::setting;

pub const ACTIONS: Registry = &[
    Action::read::<Tcp>,
    Action::read::<Http>,
    Action::read::<Dns>,
    Action::read::<Ping>,
    Action::read::<Unit>,
];

type Patience = Option<Within<1, 300>>;

const UNANSWERED: &str = "no DNS server answered in time";

/// Something to try once as a read, and as a step until it works.
trait Probe {
    /// Where to look when it fails.
    const HINT: &str = "look at the service with service.status and journal.search";
    const TRIES: Reach = Reach::Network;

    fn subject(&self) -> String;

    fn patience(&self) -> Patience;

    /// A report whose `problem` is null if all is well.
    fn attempt(&self, host: &dyn Host, time: Duration) -> Result<Value>;

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.patience().map_or(5, Within::get).into())
    }

    /// Repeats the attempt until it finds no problem: a service that has just been started needs a moment.
    fn insist(&self, host: &dyn Host) -> Result<Value> {
        const PAUSE: Duration = Duration::from_millis(200);
        let start = Instant::now();
        let patience = self.timeout();
        loop {
            let mut report =
                self.attempt(host, patience.saturating_sub(start.elapsed()).max(PAUSE))?;
            // A query is easily lost while an earlier step's link settles, and the resolver resends it only after 5 s.
            // Shorter attempts would fail a slow server. TCP and ping resend by themselves.
            if report["problem"] == UNANSWERED && start.elapsed() >= patience {
                report = self.attempt(host, patience)?;
            }
            let Some(problem) = report["problem"].as_str() else {
                return Ok(report);
            };
            if start.elapsed() >= patience {
                let error = format!(
                    "{} failed its check for {} s: {problem}",
                    self.subject(),
                    patience.as_secs()
                );
                return Err(Refusal::invalid(error, Self::HINT));
            }
            host.pause(PAUSE);
        }
    }
}

/// Makes a check of a probe.
macro_rules! check {
    ($type:ident, $name:literal, $example:literal $(, $more:item)?) => {
        impl Read for $type {
            const NAME: &str = $name;
            const EXAMPLE: &str = $example;
            const IS_CHECK: bool = true;
            const REACH: Reach = <Self as Probe>::TRIES;

            fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
                self.attempt(host, self.timeout())
            }

            fn run_as_step(&self, host: &dyn Host) -> Result<impl Serialize> {
                self.insist(host)
            }

            $($more)?
        }
    };
}

/// Whole seconds for a program's own time limit, which must end it before the daemon's does.
fn seconds(time: Duration) -> String {
    time.as_millis().div_ceil(1000).clamp(1, 50).to_string()
}

/// Check that a TCP port accepts connections.
///
/// As a step of a plan it keeps trying until the time is up, and then rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tcp {
    /// A name or an address.
    host: HostName,
    /// The TCP port.
    port: Port,
    /// Default: 5.
    timeout_seconds: Patience,
}

check!(Tcp, "check.tcp", r#"{"host": "localhost", "port": 80}"#);

impl Probe for Tcp {
    fn subject(&self) -> String {
        format!("{} port {}", self.host, self.port)
    }

    fn patience(&self) -> Patience {
        self.timeout_seconds
    }

    fn attempt(&self, host: &dyn Host, time: Duration) -> Result<Value> {
        let problem = host
            .connect(&self.host, self.port.get() as u16, time)?
            .err();
        Ok(
            json!({"host": self.host, "port": self.port, "reachable": problem.is_none(), "problem": problem}),
        )
    }
}

validated!(
    Url,
    "an http:// or https:// URL without a user name, spaces or non-ASCII characters",
    |url| {
        let rest = url
            .strip_prefix("http://")
            .or_else(|| url.strip_prefix("https://"));
        rest.and_then(|rest| rest.split(['/', '?', '#']).next())
            .is_some_and(|host| is_token(host, "._-:[]", 260))
            && url.len() <= 2048
            && url.bytes().all(|byte| byte.is_ascii_graphic())
    }
);

/// Check that a URL answers a GET with the expected status, and perhaps with some text.
///
/// Certificates are verified, redirects are not followed and the body is not returned. As a step of a plan it keeps
/// trying until the time is up, and then rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// Such as `https://example.org/health`.
    url: Url,
    /// Default: any from 200 to 299.
    status: Option<Within<100, 599>>,
    /// Text that the body, of at most 8 MiB, must contain.
    contains: Option<Line>,
    /// Connect to this address whatever the URL's name leads to, as for a site that is not in DNS yet.
    address: Option<Address>,
    /// Default: 5.
    timeout_seconds: Patience,
}

check!(
    Http,
    "check.http",
    r#"{"url": "http://localhost/", "contains": "Welcome"}"#
);

impl Probe for Http {
    fn subject(&self) -> String {
        self.url.to_string()
    }

    fn patience(&self) -> Patience {
        self.timeout_seconds
    }

    fn attempt(&self, host: &dyn Host, time: Duration) -> Result<Value> {
        const MAX_BODY_BYTES: u64 = 8 << 20;
        const TOO_LARGE: i32 = 63;
        // --disable keeps curl from reading a curlrc, and only counts if it comes first.
        let curl = Program::Curl
            .with([
                "--disable",
                "--silent",
                "--show-error",
                "--globoff",
                "--proto",
                "=http,https",
            ])
            .args([
                "--max-time",
                &seconds(time),
                "--write-out",
                "\n%{size_download} %{http_code}",
            ])
            .args(if self.contains.is_some() {
                ["--max-filesize", "8M"]
            } else {
                ["--output", "/dev/null"]
            });
        let route = self.address.as_ref().map(|address| {
            if address.ip().is_ipv6() {
                format!("::[{address}]:")
            } else {
                format!("::{address}:")
            }
        });
        let curl = curl.args(route.iter().flat_map(|route| ["--connect-to", route]));
        let answer = host.query(&curl.args(["--url", &self.url]))?;
        let (body, summary) = answer.stdout.rsplit_once('\n').unwrap_or_default();
        let (bytes, status) = summary.split_once(' ').unwrap_or_default();
        // Before 8.4, curl holds only a declared length to --max-filesize.
        let is_too_large = answer.code == Some(TOO_LARGE)
            || bytes.parse().is_ok_and(|size: u64| size > MAX_BODY_BYTES);
        let status = status.parse::<u32>().ok().filter(|status| *status != 0);
        let expected = self
            .status
            .map_or(200..=299, |wanted| wanted.get()..=wanted.get());
        let problem = match status.filter(|_| answer.succeeded()) {
            _ if is_too_large && self.contains.is_some() => {
                Some("the body is over 8 MiB, too large to search".into())
            }
            None if answer.stderr.contains("Resolving timed out") => Some(UNANSWERED.into()),
            None => Some(
                answer
                    .stderr
                    .lines()
                    .next()
                    .unwrap_or("there was no answer")
                    .to_owned(),
            ),
            Some(status) if !expected.contains(&status) => Some(format!("the status is {status}")),
            Some(_) => self
                .contains
                .as_deref()
                .filter(|wanted| !body.contains(wanted))
                .map(|_| "the text is not in the body".into()),
        };
        Ok(json!({"url": self.url, "ok": problem.is_none(), "status": status, "problem": problem}))
    }
}

/// Check that a name resolves, as it would for a program on this host, and show its addresses.
///
/// As a step of a plan it keeps trying until the time is up, and then rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dns {
    /// Such as `db.example.org`.
    name: DnsName,
    /// An address that must be among the answers.
    address: Option<Address>,
    /// Default: 5.
    timeout_seconds: Patience,
}

check!(Dns, "check.dns", r#"{"name": "localhost"}"#);

impl Probe for Dns {
    const HINT: &str = "look at the servers and /etc/hosts with dns.status";

    fn subject(&self) -> String {
        self.name.to_string()
    }

    fn patience(&self) -> Patience {
        self.timeout_seconds
    }

    fn attempt(&self, host: &dyn Host, time: Duration) -> Result<Value> {
        const TIMED_OUT: i32 = 124;
        let answer = host.query(&Program::Timeout.with([
            &seconds(time),
            Program::Getent.name(),
            "ahosts",
            &self.name,
        ]))?;
        let mut addresses: Vec<IpAddr> = answer
            .stdout
            .lines()
            .filter_map(|line| line.split([' ', '%']).next()?.parse().ok())
            .collect();
        addresses.dedup();
        let problem = match &self.address {
            _ if answer.code == Some(TIMED_OUT) => Some(UNANSWERED.into()),
            _ if addresses.is_empty() => {
                Some("the name has no address, or no DNS server can be reached".into())
            }
            Some(wanted) if !addresses.contains(&wanted.ip()) => {
                Some(format!("it leads to {}, not {wanted}", addresses[0]))
            }
            _ => None,
        };
        Ok(
            json!({"name": self.name, "ok": problem.is_none(), "addresses": addresses, "problem": problem}),
        )
    }
}

/// Check that a host answers a ping.
///
/// As a read it needs a kernel that lets the caller ping (`net.ipv4.ping_group_range`). As a step of a plan it pings
/// as root, keeps trying until the time is up, and then rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ping {
    /// A name or an address.
    host: HostName,
    /// Default: 5.
    timeout_seconds: Patience,
}

check!(
    Ping,
    "check.ping",
    r#"{"host": "localhost"}"#,
    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.require(Program::Ping)?;
        plan.note("The ping is sent as root.");
        Ok(Rights::Root)
    }
);

impl Probe for Ping {
    const HINT: &str =
        "look at the way there with network.route_to; a host that drops pings may pass check.tcp";

    fn subject(&self) -> String {
        self.host.to_string()
    }

    fn patience(&self) -> Patience {
        self.timeout_seconds
    }

    fn attempt(&self, host: &dyn Host, time: Duration) -> Result<Value> {
        let answer = host.query(&Program::Ping.with([
            "-n",
            "-c",
            "1",
            "-w",
            &seconds(time),
            "--",
            &self.host,
        ]))?;
        // Programs run for a caller gain no privileges, so ping's own capability does not count.
        if answer.stderr.contains("socket: Operation not permitted") || answer.code == Some(126) {
            return Err(Refusal::forbidden(
                "this kernel does not let you ping without privileges",
                "use check.tcp, send this as a step of a plan, or widen net.ipv4.ping_group_range with sysctl.set",
            ));
        }
        let milliseconds = answer
            .stdout
            .split_whitespace()
            .find_map(|word| word.strip_prefix("time=")?.parse::<f64>().ok());
        let problem = (!answer.succeeded()).then(|| {
            answer
                .stderr
                .lines()
                .next()
                .unwrap_or("there was no answer")
        });
        Ok(
            json!({"host": self.host, "reachable": problem.is_none(), "milliseconds": milliseconds, "problem": problem}),
        )
    }
}

/// Check that a systemd unit is active, and stays so without restarting.
///
/// As a step of a plan it keeps trying until the time is up, and then rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unit {
    /// Such as `nginx` or `fstrim.timer`.
    unit: UnitName,
    /// How long it is watched. Default: 3.
    steady_seconds: Option<Within<0, 50>>,
    /// How long a step waits for it to come up. Default: 5.
    timeout_seconds: Patience,
}

check!(Unit, "check.unit", r#"{"unit": "nginx"}"#);

impl Probe for Unit {
    const TRIES: Reach = Reach::Host;

    fn subject(&self) -> String {
        self.unit.to_string()
    }

    fn patience(&self) -> Patience {
        self.timeout_seconds
    }

    fn attempt(&self, host: &dyn Host, _: Duration) -> Result<Value> {
        let show = Program::Systemctl.with([
            "show",
            "--property=LoadState,ActiveState,InvocationID",
            "--",
            &self.unit,
        ]);
        let first = host.query(&show)?.text()?;
        let is_up = |report: &str| {
            matches!(
                setting(report, "ActiveState", '='),
                Some("active" | "reloading")
            )
        };
        let mut last = first.clone();
        if is_up(&first) {
            host.pause(Duration::from_secs(
                self.steady_seconds.map_or(3, Within::get).into(),
            ));
            last = host.query(&show)?.text()?;
        }
        let state = setting(&last, "ActiveState", '=').unwrap_or_default();
        let problem = if setting(&last, "LoadState", '=') == Some("not-found") && !is_up(&last) {
            Some("there is no such unit".into())
        } else if !is_up(&last) {
            Some(format!("it is {state}"))
        } else if setting(&first, "InvocationID", '=') != setting(&last, "InvocationID", '=') {
            // Every start gets a new id.
            Some("it restarted".into())
        } else {
            None
        };
        Ok(json!({"unit": self.unit, "ok": problem.is_none(), "active": state, "problem": problem}))
    }
}
