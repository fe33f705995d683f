//! Terminals, signals and exit codes.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Desk, Running};
use crate::prelude::*;

#[test]
fn streams_and_exit_codes_are_the_commands_own() {
    let desk = Desk::new();
    assert_eq!(
        desk.outside("echo in | sysknife run -- cat").succeeded(),
        "in\n"
    );
    assert_eq!(desk.inside("exit 7").code, Some(7));
    assert_eq!(desk.inside("kill -KILL $$").code, Some(137));
    assert_eq!(
        desk.outside("sysknife run -- no-such-program").code,
        Some(127)
    );
    assert_eq!(desk.outside("sysknife run -- src/main.js").code, Some(126));
    assert_eq!(desk.inside("true").stderr, "");
}

#[test]
fn a_signal_reaches_the_command_and_nothing_outlives_the_supervisor() {
    let desk = Desk::new();
    let is_left = || desk.outside("pgrep -xf 'sleep 86411'").code == Some(0);
    for (signal, code) in [(Signal::SIGTERM, Some(5)), (Signal::SIGKILL, None)] {
        let mut running = Running::start(desk.confined(
            "",
            "trap 'exit 5' TERM; setsid sleep 86411 & echo ready; wait",
        ));
        eventually("the child runs", is_left);

        kill(Pid::from_raw(running.process.id() as i32), signal).unwrap();

        assert_eq!(running.process.wait().unwrap().code(), code);
        eventually("the child is gone", || !is_left());
    }
}

#[test]
fn at_a_terminal_it_resizes_stops_continues_and_is_interrupted_as_usual() {
    let desk = Desk::new();
    desk.write("app/agent", "trap 'stty size' WINCH; echo on $(tty) $(stty size); while :; do read -t 0.2 line && echo got $line; done");
    let mut terminal = Terminal::run(
        desk.script("PS1='outer> ' exec env --default-signal setsid --ctty --wait bash --norc -i"),
    );
    terminal.wait_for("outer> ");

    terminal
        .type_line("sysknife run -- bash agent")
        .wait_for("on /dev/pts/0 50 200");
    terminal.type_line("one").wait_for("got one");
    terminal.type_line("\x1a").wait_for("Stopped");
    terminal
        .type_line("stty rows 30 cols 90; fg")
        .wait_for("30 90");
    terminal.type_line("two").wait_for("got two");
    terminal.type_line("\x03").wait_for("outer> ");

    terminal
        .type_line("echo code $?; stty -a | grep -o ' -*echo '")
        .wait_for("code 130\r\n echo");
    terminal
        .type_line("sysknife run -- echo in the back''ground & wait")
        .wait_for("in the background");
    terminal.type_line("exit").finish();
}
