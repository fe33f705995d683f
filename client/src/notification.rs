//! A desktop notification that a request waits. It has no button, so it can approve nothing.

use std::path::PathBuf;
use std::process::Stdio;

use sysknife_base::text;
use sysknife_protocol::Transaction;

/// Does nothing where there is no desktop, or nothing waits.
pub fn notify(transaction: &Transaction) {
    let header = &transaction.header;
    let (title, command) = match (&transaction.approve_with, &transaction.confirm_with) {
        (_, Some(command)) => ("A change reverts unless you confirm it".into(), command),
        (Some(command), _) if header.risk_is_assumed => (
            format!("{} asks for a change with a sealed step", header.requester),
            command,
        ),
        (Some(command), _) => (
            format!(
                "{} asks for a {}-risk change",
                header.requester, header.risk
            ),
            command,
        ),
        _ => return,
    };
    let Some(bus) = session_bus() else { return };
    // Only the actions' names: arguments and reason are the agent's words, and a notification can hold markup and links.
    let actions: Vec<_> = header
        .steps
        .iter()
        .filter_map(|step| step.split(' ').next())
        .collect();
    let body = format!(
        "{}\nIn a terminal: {command}",
        text::clipped(&actions.join(", "), 120)
    );
    let body = text::visible_lines(&body)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    const SERVICE: &str = "org.freedesktop.Notifications";
    let _ = tokio::process::Command::new("busctl")
        .args([
            &format!("--address={bus}"),
            "--timeout=5",
            "--",
            "call",
            SERVICE,
            "/org/freedesktop/Notifications",
        ])
        .args([
            SERVICE,
            "Notify",
            "susssasa{sv}i",
            "sysknife",
            "0",
            "dialog-password",
            &title,
            &body,
            "0",
            "0",
            "-1",
        ])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

/// For a process that has no runtime. Only a new hold needs one, so a hook starts none before.
pub fn notify_blocking(transaction: &Transaction) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    if let Ok(runtime) = runtime {
        runtime.block_on(async { notify(transaction) });
    }
}

/// Some clients start their servers without the session's variables.
fn session_bus() -> Option<String> {
    std::env::var("DBUS_SESSION_BUS_ADDRESS").ok().or_else(|| {
        let bus = PathBuf::from(format!("/run/user/{}/bus", nix::unistd::Uid::current()));
        bus.exists().then(|| format!("unix:path={}", bus.display()))
    })
}
