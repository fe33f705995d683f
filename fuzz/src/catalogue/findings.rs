//! Inputs that once made the catalogue panic, or take quadratic time.

use std::time::{Duration, Instant};

use serde_json::Value;
use sysknife_base::{Code, Result};
use sysknife_catalogue::checker::Faults;
use sysknife_catalogue::{Host, Plan, Program};

use super::host::TextHost;
use super::{action_named, parse_call};

const MAX: u64 = u64::MAX;

fn read(request: &str, sections: &str) -> Value {
    let call = parse_call(request).unwrap();
    action_named(&call.action)
        .unwrap()
        .run_read(&call.args, &TextHost::parse(sections))
        .unwrap()
}

fn plan(request: &str, sections: &str) -> Result<Plan> {
    Plan::of_calls(&[parse_call(request).unwrap()], &TextHost::parse(sections))
}

/// The inputs are so large that linear work takes about a second, and quadratic work far longer than this allows.
fn promptly<T>(work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    assert!(
        start.elapsed() < Duration::from_secs(20),
        "it took {:?}",
        start.elapsed()
    );
    result
}

fn numbered(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn start_service(unit_file: &str) -> Result<Plan> {
    let report = "Id=a.service\nFragmentPath=/a.service";
    let sections = format!("/a.service\n{unit_file}\n@@ 0 systemctl show\n{report}");
    promptly(|| plan(r#"service.start {"unit": "a"}"#, &sections))
}

fn set_line(path: &str, content: &str) {
    let request = format!(r#"file.set_line {{"path": "{path}", "key": "k", "value": "2"}}"#);
    promptly(|| plan(&request, &format!("{path}\n{content}"))).unwrap();
}

fn firewalld(zones: &str, service: &str) -> String {
    format!(
        "0 firewall-cmd --get-default-zone\npublic\n\
         @@ 0 firewall-cmd --list-all-zones\npublic\n  target: default\n  services: a\n\n{zones}\n\
         @@ 0 firewall-cmd --info-service\n{service}\n\
         @@ 0 systemctl\n"
    )
}

#[test]
fn an_amount_of_memory_that_overflows_is_unknown() {
    let others = [
        "stat",
        "uptime",
        "loadavg",
        "sys/kernel/hostname",
        "sys/kernel/osrelease",
    ];
    let others = others.map(|name| format!("@@ /proc/{name}\n")).concat();
    let info = read(
        "system.info",
        &format!("/proc/meminfo\nMemTotal: {MAX} kB\n{others}"),
    );
    assert!(info["memory_bytes"].is_null());
}

#[test]
fn a_file_system_of_any_size_has_a_percentage() {
    let sections =
        format!("/proc/self/mountinfo\n1 1 0:1 / / rw - fuse a rw\n@@ /.space\n{MAX} {MAX} {MAX}");
    assert_eq!(
        read("system.disks", &sections)["disks"][0]["used_percent"],
        50
    );
}

#[test]
fn the_figures_of_a_process_saturate() {
    let status = format!("Name: a\nVmRSS: {MAX} kB");
    let stat = format!("7 (a) S 1 1 1 0 -1 0 0 0 0 0 {MAX} {MAX} 0");
    let list = read(
        "process.list",
        &format!("/proc/7/status\n{status}\n@@ /proc/7/stat\n{stat}\n@@ /proc/7/cmdline"),
    );
    assert_eq!(list["processes"][0]["memory_bytes"], MAX);
    assert_eq!(list["processes"][0]["cpu_seconds"], MAX / 100);
}

#[test]
fn an_override_survives_any_name_that_systemd_reports() {
    let named = |id: &str| {
        plan(
            "unit.override",
            &format!("0 systemctl --value\n@@ 0 systemctl\nId={id}\n"),
        )
    };
    assert_eq!(named("").unwrap_err().code, Code::Unavailable);
    assert!(named("a.é").is_ok());
}

#[test]
fn records_that_share_a_name_or_an_id_do_not_multiply_the_answer() {
    let accounts = "0 getent passwd\na:x:0:1000:::\na:x:0:1000:::\n@@ 0 getent group\nb:x:1000:a\nc:x:1000:a\n";
    let users = &read("user.list", accounts)["users"];
    assert_eq!(users[0]["groups"], serde_json::json!(["b", "c"]));
    assert_eq!(users[1]["groups"], serde_json::json!([]));

    let groups = &read("group.list", accounts)["groups"];
    assert_eq!(groups[0]["primary_for"], serde_json::json!(["a", "a"]));
    assert_eq!(groups[1]["primary_for"], serde_json::json!([]));
}

#[test]
fn many_settings_below_a_long_line_take_linear_time() {
    let name = "a".repeat(1 << 20);
    set_line(
        "/a.yaml",
        &format!("{name}:\n{}", "  b: 1\n".repeat(20_000)),
    );
    set_line("/a.ini", &format!("[{name}]\n{}", "k=1\n".repeat(20_000)));
    set_line("/a.ini", &format!("[{name}]\n{}", "#k=1\n".repeat(20_000)));
}

#[test]
fn many_arguments_of_a_unit_take_linear_time() {
    start_service(&format!(
        "ExecStart=/a{}",
        numbered(80_000, |number| format!(" /{number}"))
    ))
    .unwrap();
}

#[test]
fn a_deep_path_in_a_unit_takes_linear_time() {
    start_service(&format!("ExecStart={}", "/a".repeat(500_000))).unwrap();
}

#[test]
fn a_long_folder_or_user_is_not_copied_whole_for_each_argument() {
    let name = "a".repeat(1 << 20);
    let command = format!("ExecStart=/a{}", " b".repeat(2000));
    assert_eq!(
        start_service(&format!("WorkingDirectory=/{name}\n{command}"))
            .unwrap_err()
            .code,
        Code::Limit
    );

    let plan = start_service(&format!(
        "User={name}\n{command}\nExecStart=/home/ann/a\n@@ /home/ann/a"
    ))
    .unwrap();
    assert!(matches!(&plan.parts[0].warnings[..], [warning] if warning.len() < 1000));
}

#[test]
fn a_warning_for_each_line_of_a_file_takes_linear_time() {
    let exceptions = "PermitRootLogin yes\n".repeat(100_000);
    let sections =
        format!("/etc/ssh/sshd_config\nMatch User a\n{exceptions}@@ 0 sshd\n@@ 0 systemctl\n");
    assert!(
        promptly(|| plan("sshd.configure", &sections))
            .unwrap()
            .parts[0]
            .warnings
            .len()
            >= 100_000
    );
}

#[test]
fn many_faults_in_a_long_fstab_take_linear_time() {
    let faults =
        "parse error at line 19999\n   [E] unreachable on boot required source\n".repeat(20_000);
    let output = TextHost::parse(&format!("1 findmnt\n{faults}"))
        .query(&Program::Findmnt.with(["--verify"]))
        .unwrap();
    assert!(!promptly(|| Faults::of(&output, &"a /b ext4 defaults\n".repeat(20_000))).is_empty());
}

#[test]
fn a_long_mount_point_is_not_copied_whole_for_each_fault() {
    let report = format!(
        "1 findmnt\n/{}\n{}",
        "a".repeat(1 << 20),
        "   [E] unreachable\n".repeat(100)
    );
    let output = TextHost::parse(&report)
        .query(&Program::Findmnt.with(["--verify"]))
        .unwrap();
    assert!(format!("{:?}", Faults::of(&output, "")).len() < 1 << 20);
}

#[test]
fn firewalld_is_not_traced_through_any_number_of_ports_or_zones() {
    let ports = format!(
        "ports:{}",
        numbered(101, |port| format!(" {}/tcp", port + 1))
    );
    let refusal = plan(
        r#"firewall.remove {"text": "service a"}"#,
        &firewalld("", &ports),
    )
    .unwrap_err();
    assert!(refusal.error.contains("over 100 ports"), "{refusal}");

    let zones = numbered(101, |number| {
        format!("z{number}\n  target: ACCEPT\n  sources: 10.0.0.{number}\n\n")
    });
    let refusal = plan("firewall.deny", &firewalld(&zones, "")).unwrap_err();
    assert!(refusal.error.contains("over 100 active zones"), "{refusal}");
}
