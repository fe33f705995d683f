use super::*;

fn try_set(path: &str, text: &str, mut args: serde_json::Value) -> Result<String> {
    args["path"] = path.into();
    let action: SetLine = serde_json::from_value(args).unwrap();
    let once = action.applied(text)?;
    assert_eq!(action.applied(&once).unwrap(), once);
    Ok(once)
}

fn set(text: &str, args: serde_json::Value) -> String {
    try_set("/x", text, args).unwrap()
}

#[test]
fn a_setting_follows_the_form_of_its_file() {
    const SSHD: &str = "/etc/ssh/sshd_config";
    for (path, before, after) in [
        ("/x", "export K=\"1\"\nA=1\n", "export K=2\nA=1\n"),
        ("/x", "export A=1\n", "export A=1\nexport K=2\n"),
        ("/x", "A=1\nB=1\n", "A=1\nB=1\nK=2\n"),
        ("/x", "a\t1\n", "a\t1\nK 2\n"),
        ("/etc/default/x", "", "K=2\n"),
        ("/x", "K = 1 ; why\n", "K = 2 ; why\n"),
        ("/x", "K=\"a \\\n  b\" # why\nL=1\n", "K=2 # why\nL=1\n"),
        ("/x", "K='a\nb'\nL=\"\nK=1\"\n", "K=2\nL=\"\nK=1\"\n"),
        ("/x", "A=1\n K=1\n", "A=1\n K=2\n"),
        ("/x.yaml", "K: 1\ndb:\n  K: 1\n", "K: 2\ndb:\n  K: 1\n"),
        (
            "/x.yaml",
            "---\nk: 1\nlist:\n- a\n",
            "---\nk: 1\nlist:\n- a\nK: 2\n",
        ),
        (
            "/x",
            "K 1;\nevents {\n  K 1;\n}\n",
            "K 2;\nevents {\n  K 1;\n}\n",
        ),
        (
            "/x",
            "K 1\n<Directory />\nK 1\n</Directory>\n",
            "K 2\n<Directory />\nK 1\n</Directory>\n",
        ),
        ("/x", "[a]\nK=1\n[b]\n", "[a]\nK=2\n[b]\n"),
        ("/x", "[a]\n;K=1\n[b]\n", "[a]\n;K=1\nK=2\n[b]\n"),
        (
            "/x",
            "x=1\n\n# Why a\n[a]\n[b]\n",
            "x=1\nK=2\n\n# Why a\n[a]\n[b]\n",
        ),
        (
            SSHD,
            "A 1\nMatch User b\nK 1\n",
            "A 1\nK 2\nMatch User b\nK 1\n",
        ),
        (SSHD, "k=1\nmatch all\n\t#K 1\n", "k=2\nmatch all\n\t#K 1\n"),
    ] {
        assert_eq!(
            try_set(path, before, json!({"key": "K", "value": "2"})).unwrap(),
            after
        );
    }
    assert_eq!(
        try_set("/a.env", "K=1\n", json!({"key": "K", "value": "a b"})).unwrap(),
        "K=\"a b\"\n"
    );
}

#[test]
fn a_setting_that_could_mean_two_things_is_refused_with_the_reason() {
    for (path, text, reason) in [
        ("/x.yml", "db:\n  K: 1\n", "only within a block"),
        ("/x.yml", "K:\n- a\n", "several lines"),
        ("/x.yml", "K: |\n  a\n", "several lines"),
        ("/x.yml", "a: 1\n---\nK: 1\n", "several YAML documents"),
        ("/x.json", "{}", "JSON"),
        ("/x", "[a]\nK=1\n[b]\nK=1\n", "several sections"),
        ("/x", "[a]\n[b]\n", "2 sections"),
        ("/x", "[a]\nK = b\n  c\n", "several lines"),
        ("/x.toml", "K = [\n1]\n", "several lines"),
        (
            "/x.sh",
            "K=1\nif true; then\n  K=3\nfi\n",
            "under a condition",
        ),
        ("/x", "A=1 \\\n", "backslash"),
    ] {
        let refusal = try_set(path, text, json!({"key": "K", "value": "2"})).unwrap_err();
        assert!(refusal.error.contains(reason), "{text:?}: {refusal}");
    }
    let refusal = try_set(
        "/etc/ssh/sshd_config",
        "Match User b\nK 2\n",
        json!({"line": "K 2"}),
    )
    .unwrap_err();
    assert!(refusal.error.contains("Match"));
}

#[test]
fn a_value_may_start_with_a_colon() {
    let args = |value: &str| json!({"key": "ListenAddress", "value": value});
    assert_eq!(
        set("ListenAddress ::\n", args("0.0.0.0")),
        "ListenAddress 0.0.0.0\n"
    );
    assert_eq!(
        set("Port 22\n", args("::1")),
        "Port 22\nListenAddress ::1\n"
    );
    assert_eq!(
        set("ListenAddress : a\n", args("::1")),
        "ListenAddress : ::1\n"
    );
}

#[test]
fn an_edit_that_would_not_read_back_is_refused() {
    for (text, args) in [
        ("K 1\n", json!({"key": "K", "value": "=2"})),
        ("a \\\n", json!({"line": "b", "section": "swallowed"})),
    ] {
        assert!(
            try_set("/x", text, args)
                .unwrap_err()
                .error
                .contains("as it is meant"),
            "{text:?}"
        );
    }
}

#[test]
fn a_block_or_a_yaml_key_can_be_named_as_the_section() {
    let args = json!({"key": "K", "value": "2", "section": "db"});
    for (path, before, after) in [
        (
            "/x.yml",
            "K: 1\ndb:\n  K: 1\n  x:\n    K: 1\n",
            "K: 1\ndb:\n  K: 2\n  x:\n    K: 1\n",
        ),
        (
            "/x.yml",
            "db:\n  a: 1\nb: 1\n",
            "db:\n  a: 1\n  K: 2\nb: 1\n",
        ),
        ("/x", "db {\n\ta 1;\n}\n", "db {\n\ta 1;\n\tK 2;\n}\n"),
    ] {
        assert_eq!(try_set(path, before, args.clone()).unwrap(), after);
    }
}

#[test]
fn a_setting_is_changed_where_it_is_and_as_it_is_written() {
    for (before, after) in [
        (
            "port = 1\t# why\nports = 3\n",
            "port = 2\t# why\nports = 3\n",
        ),
        ("\u{feff}  PORT 1\r\n\r\n", "\u{feff}  PORT 2\r\n\r\n"),
        ("port='a #b'\nPORT=1", "port=2\nPORT=1"),
        ("port: 1\nport: 3\n", "port: 2\nport: 2\n"),
        (
            "# port numbers\n#port 1\nx 1\n",
            "# port numbers\n#port 1\nport 2\nx 1\n",
        ),
        ("port = # none\n", "port = 2 # none\n"),
        ("a = 1", "a = 1\nport = 2\n"),
        ("", "port = 2\n"),
    ] {
        assert_eq!(set(before, json!({"key": "port", "value": "2"})), after);
    }
}

#[test]
fn a_section_bounds_the_search_and_is_added_if_missing() {
    let args = json!({"key": "k", "value": "2", "section": "a", "separator": "equals"});
    assert_eq!(
        set("[A]\r\nx=1\r\n\r\n[b]\r\nk=1\r\n", args.clone()),
        "[A]\r\nx=1\r\nk=2\r\n\r\n[b]\r\nk=1\r\n"
    );
    assert_eq!(set("[b]\nk=1", args), "[b]\nk=1\n[a]\nk=2\n");
}

#[test]
fn a_line_is_added_unless_it_is_there_but_for_spacing() {
    assert_eq!(set("a\t b\r\n", json!({"line": "a b"})), "a\t b\r\n");
    assert_eq!(set("#a b\n", json!({"line": "a b"})), "#a b\na b\n");
}

#[test]
fn a_files_dialect_is_followed() {
    for (path, before, key, value, after) in [
        (
            "/x.toml",
            "m = \"\"\"\nk = 1\n\"\"\"\nk = 1\n",
            "k",
            "2",
            "m = \"\"\"\nk = 1\n\"\"\"\nk = 2\n",
        ),
        ("/x.toml", "K = 1\n", "k", "2", "K = 1\nk = 2\n"),
        ("/x.yaml", "\"k\": 1\n", "k", "2", "\"k\": 2\n"),
        (
            "/x.properties",
            "db.url=x;a=b #part\n",
            "db.url",
            "y",
            "db.url=y\n",
        ),
        ("/etc/default/x", "K=1\n", "K", "a;b&c", "K=\"a;b&c\"\n"),
        (
            "/etc/crontab",
            "A=1\n\n# Why\n5 * * * * root true\n",
            "K",
            "2",
            "A=1\nK=2\n\n# Why\n5 * * * * root true\n",
        ),
        (
            "/etc/cron.d/x",
            "@daily root true\n",
            "K",
            "2",
            "K=2\n@daily root true\n",
        ),
        (
            "/smb.conf",
            "[a]\n  read only = yes\n",
            "read only",
            "no",
            "[a]\n  read only = no\n",
        ),
        (
            "/etc/apt/apt.conf.d/9",
            "APT::A::B \"0\";\n",
            "APT::A::B",
            "\"1\"",
            "APT::A::B \"1\";\n",
        ),
    ] {
        assert_eq!(
            try_set(path, before, json!({"key": key, "value": value})).unwrap(),
            after
        );
    }
}

#[test]
fn an_edit_that_would_lose_or_double_something_is_refused() {
    for (path, text, args, reason) in [
        (
            "/x.sh",
            "export K=1 L=2\n",
            json!({"key": "K"}),
            "more than set K",
        ),
        (
            "/x.sh",
            "K=1; export K\n",
            json!({"key": "K"}),
            "more than set K",
        ),
        (
            "/x",
            "[Service]\nEnvironment=A=1\nEnvironment=B=2\n",
            json!({"key": "Environment"}),
            "add up",
        ),
        (
            "/x.toml",
            "db.port = 1\n",
            json!({"key": "port", "section": "db"}),
            "without a heading",
        ),
        (
            "/x.toml",
            "[db]\nport = 1\n",
            json!({"key": "db.port"}),
            "a section",
        ),
        (
            "/x.yaml",
            "db:\n  port: 1\n",
            json!({"key": "db.port"}),
            "a section",
        ),
    ] {
        let mut args = args;
        args["value"] = "2".into();
        let refusal = try_set(path, text, args).unwrap_err();
        assert!(refusal.error.contains(reason), "{text:?}: {refusal}");
    }
}
