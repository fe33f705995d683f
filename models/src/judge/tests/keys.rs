use std::time::Duration;

use super::*;
use crate::judge::Deadline;
use crate::judge::endpoint::Endpoint;

/// It connects to nothing.
fn refusal(
    api: Api,
    url: Option<&str>,
    key_variable: Option<&str>,
    key: Option<&str>,
) -> Option<String> {
    let url = url.map(Into::into);
    let key_variable = key_variable.map(Into::into);
    let settings = Settings {
        api,
        url,
        key_variable,
        ..Settings::default()
    };
    Endpoint::new(
        &settings,
        |_| key.map(Into::into),
        ureq::Agent::config_builder(),
    )
    .err()
    .map(|refusal| refusal.error)
}

#[test]
fn a_key_goes_over_plain_http_only_to_loopback() {
    let with_key = |url| refusal(Api::OpenAi, Some(url), Some("JUDGE_KEY"), Some(KEY));
    for url in [
        "http://127.0.0.1:8080/v1",
        "http://LOCALHOST/v1/",
        "http://[::1]:80",
        "https://judge.invalid/v1",
    ] {
        assert_eq!(with_key(url), None, "{url}");
    }
    for url in [
        "http://judge.invalid/v1",
        "http://127.0.0.1.invalid",
        "http://localhost.invalid",
    ] {
        assert!(with_key(url).unwrap().contains("plain http"), "{url}");
        assert_eq!(refusal(Api::OpenAi, Some(url), None, Some(KEY)), None);
    }
}

#[test]
fn a_url_with_a_login_or_a_query_is_refused_and_not_repeated() {
    for url in [
        "http://localhost:hunter2@judge.invalid",
        "https://judge.invalid/v1?key=hunter2",
        "http://",
        "hunter2",
    ] {
        assert!(
            !refusal(Api::OpenAi, Some(url), None, None)
                .unwrap()
                .contains("hunter2"),
            "{url}"
        );
    }
}

#[test]
fn a_missing_or_mangled_key_is_refused_by_its_variables_name() {
    let local = Some("http://127.0.0.1/v1");
    assert!(
        refusal(Api::Anthropic, None, None, None)
            .unwrap()
            .contains("ANTHROPIC_API_KEY is not set")
    );
    assert!(
        refusal(Api::OpenAi, local, Some("JUDGE_KEY"), Some(" "))
            .unwrap()
            .contains("JUDGE_KEY is not set")
    );
    assert!(
        refusal(Api::OpenAi, local, Some("JUDGE_KEY"), Some("a\r\nb"))
            .unwrap()
            .contains("JUDGE_KEY holds")
    );
    assert!(
        !refusal(Api::OpenAi, local, Some("gsk_pasted"), None)
            .unwrap()
            .contains("pasted")
    );
    assert_eq!(refusal(Api::Anthropic, local, None, None), None);
}

#[test]
fn an_openai_compatible_server_gets_no_key_unless_a_variable_is_named() {
    let server = Server::answering(|request| request.verdict("ordinary"));
    ask(
        &judge(&Settings {
            key_variable: None,
            ..server.settings(Api::OpenAi)
        }),
        "a text",
    )
    .unwrap();
    assert!(!server.requests()[0].headers.contains_key("authorization"));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::answering(|request| request.verdict("ordinary"));
    for status in [302, 307] {
        let location = format!("location: {}/chat/completions\r\n", elsewhere.url);
        let judge = Server::answering(move |_| reply(status, &location, "")).judge();
        assert_eq!(
            cause(&judge),
            format!("redirects elsewhere, which is not followed (HTTP {status})")
        );
        assert_eq!(judge.trouble(), Some(cause(&judge)));
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_proxy_is_not_used_for_loopback() {
    let proxy = Server::answering(|_| reply(502, "", ""));
    let server = Server::answering(|_| reply(200, "", ""));
    let client = crate::web::client().proxy(Some(
        ureq::Proxy::new(proxy.url.trim_end_matches("/v1")).unwrap(),
    ));
    let endpoint =
        Endpoint::new(&server.settings(Api::OpenAi), |_| Some(KEY.into()), client).unwrap();
    assert_eq!(
        endpoint
            .get("models", Deadline::after(Duration::from_secs(60)))
            .unwrap()
            .status,
        200
    );
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_servers_words_are_logged_short_visible_and_without_the_key() {
    let judge = Server::answering(|_| String::new()).judge();
    let logged = judge
        .remote
        .endpoint
        .fit_to_log(&format!("\x1b[2J{}", KEY.repeat(100)));
    assert!(
        logged.starts_with("<U+001B>") && logged.len() < 400 && !logged.contains(&KEY[..5]),
        "{logged}"
    );
}
