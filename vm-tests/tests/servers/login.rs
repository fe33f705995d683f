//! Signing in with OAuth, at the official SDK's authorization server.

use std::net::TcpListener;
use std::process::Command;

use serde_json::json;
use sysknife_vm_tests::{Agent, Finished, assert_mentions, assert_omits, programs};

use crate::stage::{Stage, python, script, words};

struct Site {
    stage: Stage,
    url: String,
}

impl Site {
    fn on(stage: Stage, certificate: &[&str]) -> Self {
        // A person who follows each link. A stranger's request comes first, and must not end the sign-in.
        stage.sh(r#"cat >browser <<'END'
#!/bin/sh
port=$(echo "$1" | sed 's/.*redirect_uri=[^&]*%3A\([0-9]*\).*/\1/')
curl -s "http://127.0.0.1:$port/callback?code=planted&state=guessed"
exec curl -sL --noproxy '*' --insecure "$1"
END
            chmod +x browser; touch events"#);
        let server = script("oauth_server.py");
        let url = stage.start(&python(&[&[&*server], certificate].concat()));
        Self { stage, url }
    }

    fn new() -> Self {
        Self::on(Stage::new(), &[])
    }

    fn sysknife(&self, arguments: &[&str]) -> Command {
        let mut command = self
            .stage
            .command(&words(&[programs().join("sysknife").to_str().unwrap()]));
        command.args(arguments);
        command
    }

    fn with_browser(&self, arguments: &[&str]) -> Command {
        let mut command = self.sysknife(arguments);
        command.env("BROWSER", self.stage.path("browser"));
        command
    }

    fn login(&self) -> Command {
        self.with_browser(&["login", &self.url])
    }

    fn proxy(&self) -> Command {
        self.sysknife(&["proxy", "--url", &self.url])
    }

    fn events(&self) -> String {
        self.stage.sh("xargs <events").trim().into()
    }
}

#[track_caller]
fn assert_served(agent: &mut Agent) {
    let answer = agent.request("tools/call", json!({"name": "note"}));
    assert_mentions(answer, "water the plants");
}

fn first_answer(proxy: Command) -> String {
    let mut agent = Agent::spawn(proxy);
    agent.begin("initialize", json!({"protocolVersion": "2025-11-25"}));
    agent.next_line()
}

#[test]
fn the_proxy_signs_in_keeps_its_tokens_private_and_renews_them() {
    let site = Site::new();
    let mut agent = Agent::connect(site.with_browser(&["proxy", "--url", &site.url]));
    assert_served(&mut agent);
    assert_eq!(site.events(), "registered consented");
    let holders = "cd .local/state/sysknife; grep -rlE '(access|refresh)-[0-9a-f]{64}' . | xargs stat -c %a . logins";
    assert_eq!(site.stage.sh(holders), "700\n700\n600\n");
    let read = "cat ~/.local/state/sysknife/logins/*";
    assert_eq!(
        Finished::of(&mut site.sysknife(&["check", read])).code,
        Some(1)
    );

    site.stage.sh("touch expire");
    assert_served(&mut agent);
    assert_eq!(site.events(), "registered consented refreshed");

    site.stage.sh(": >events; touch revoke");
    assert_served(&mut agent);
    assert_eq!(site.events(), "registered consented");
}

#[test]
fn proxies_share_one_login_and_refresh_it_once() {
    let site = Site::new();
    Finished::of(&mut site.login()).succeeded();
    let mut agents = [(); 3].map(|()| Agent::connect(site.proxy()));

    site.stage.sh("touch expire");
    let calls = agents
        .each_mut()
        .map(|agent| agent.begin("tools/call", json!({"name": "note"})));

    for (agent, call) in agents.iter_mut().zip(calls) {
        assert_mentions(agent.finish(call), "water the plants");
    }
    assert_eq!(site.events(), "registered consented refreshed");
}

#[test]
fn without_a_browser_the_agent_and_doctor_name_the_command() {
    let site = Site::new();
    let doctor = || Finished::of(&mut site.sysknife(&["doctor"])).stdout;

    assert_mentions(
        first_answer(site.proxy()),
        "sysknife login http://127.0.0.1:",
    );
    assert_mentions(doctor(), "wants a login");

    assert_mentions(Finished::of(&mut site.login()).succeeded(), "Signed in");
    assert_served(&mut Agent::connect(site.proxy()));
    assert_omits(doctor(), "wants a login");

    Finished::of(site.login().arg("--remove")).succeeded();
    assert_mentions(first_answer(site.proxy()), "HTTP 401");
}

#[test]
fn a_person_who_declines_is_asked_once() {
    let site = Site::new();
    site.stage.sh("touch decline");
    let mut agent = Agent::spawn(site.with_browser(&["proxy", "--url", &site.url]));
    for _ in 0..2 {
        agent.begin("initialize", json!({"protocolVersion": "2025-11-25"}));
        assert_mentions(agent.next_line(), "HTTP 401");
    }
    assert_eq!(site.events(), "registered declined");

    let refused = Finished::of(&mut site.login());
    assert_eq!(refused.code, Some(3));
    assert_mentions(refused.stderr, "the person said no");
}

#[test]
fn a_client_that_was_registered_by_hand_signs_in_and_refreshes_with_its_secret() {
    let stage = Stage::new();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let port = free.unwrap().port().to_string();
    stage.sh(&format!("printf {port} >port"));
    let site = Site::on(stage, &[]);

    let mut login = site.login();
    login.args(["--client-id", "by-hand", "--port", &port]);
    Finished::of(login.env("SYSKNIFE_CLIENT_SECRET", "hush")).succeeded();
    site.stage.sh("touch expire");

    assert_served(&mut Agent::connect(site.proxy()));
    assert_eq!(site.events(), "consented refreshed");
}

#[test]
fn the_sign_in_and_the_calls_go_through_https_proxy() {
    let stage = Stage::new();
    stage.make_certificates();
    let web_proxy = stage.start(&python(&[&script("web_proxy.py")]));
    let site = Site::on(stage, &["server.pem", "server.key"]);
    let behind = |mut command: Command| {
        command.env("HTTPS_PROXY", &web_proxy);
        command.env("SSL_CERT_FILE", site.stage.path("authority.pem"));
        command
    };
    let was_tunnelled = || !site.stage.sh("cat tunnels; : >tunnels").is_empty();

    Finished::of(&mut behind(site.login())).succeeded();
    assert!(was_tunnelled());

    let mut exempt = behind(site.proxy());
    exempt.env("NO_PROXY", "127.0.0.1");
    assert_served(&mut Agent::connect(exempt));
    assert!(!was_tunnelled());

    assert_served(&mut Agent::connect(behind(site.proxy())));
    assert!(was_tunnelled());
}

#[test]
fn no_login_goes_over_plain_http_to_another_machine() {
    let site = Site::new();
    let refused = Finished::of(&mut site.sysknife(&["login", "http://notes.invalid/mcp"]));
    assert_mentions(refused.stderr, "must use https");
}
