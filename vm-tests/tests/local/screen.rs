//! What `approve` shows at a terminal, and what can be typed there.

use crate::prelude::*;

const REASON: &str = "Publish the new pages of the shop";

/// Each step writes a file of 20 lines.
fn propose(daemon: &LocalDaemon, count: usize) -> String {
    let steps: Vec<_> = (1..=count)
        .map(|number| {
            let content = format!("line of file {number}\n").repeat(20);
            write_file(&daemon.path(&format!("page-{number}")), &content)
        })
        .collect();
    let plan = json!({"reason": REASON, "steps": steps});
    let proposal = daemon.agent().call("plan", plan);
    proposal["txn"].as_str().unwrap().into()
}

#[test]
fn the_last_screen_of_twelve_steps_stands_alone_after_the_whole_preview() {
    let daemon = LocalDaemon::start();
    let txn = propose(&daemon, 12);
    for (columns, rows) in [(80, 24), (100, 30)] {
        let mut terminal = Terminal::sized(daemon.command(&["approve", &txn]), columns, rows);
        terminal.word();

        let in_view = terminal.in_view(rows.into());
        assert_mentions(&in_view, &format!("Transaction {txn}, requested by"));
        assert_mentions(&in_view, REASON);
        for number in 1..=12 {
            let is_its_line = |line: &str| {
                line.starts_with(&format!("{number:>3}. "))
                    && line.contains(&format!("/page-{number}"))
            };
            assert!(in_view.lines().any(is_its_line), "{in_view}");
        }
        assert!(in_view.ends_with(" to approve: "), "{in_view}");

        let all = terminal.screen();
        assert_eq!(all.matches("│ +line of file").count(), 12 * 20);
        let fits = |line: &str| line.chars().count() < columns.into();
        assert!(all.lines().all(fits), "{all}");
    }
}

#[test]
fn the_preview_is_paged_on_request_and_the_last_screen_comes_back() {
    let daemon = LocalDaemon::start();
    let txn = propose(&daemon, 3);
    let mut terminal = Terminal::sized(daemon.command(&["approve", &txn]), 80, 24);
    terminal.word();
    assert_mentions(terminal.in_view(24), "page by page, enter: view");

    let mut paged = terminal.type_line("view").wait_for("Page 1 of 4");
    for page in 2..=4 {
        terminal.wait_for("to the end: ");
        let shown = terminal.type_line("").wait_for(&format!("Page {page} of"));
        assert!(shown.matches('\n').count() <= 24, "{shown}");
        paged += &shown;
    }
    assert_eq!(paged.matches("│ +line of file").count(), 3 * 20);
    terminal.wait_for("to the end: ");
    terminal.type_line("b").wait_for("Page 3 of");
    terminal.wait_for("to the end: ");
    terminal.type_line("q").wait_for(REASON);

    terminal.type_the_word().succeeds();
    assert_state(&daemon.agent().execute(&txn), "succeeded");
}

#[test]
fn the_console_drops_a_request_that_was_cancelled_and_goes_on_to_the_next() {
    let daemon = LocalDaemon::start();
    let cancelled = propose(&daemon, 1);
    let mut console = Terminal::run(daemon.command(&["approve", "--watch"]));
    console.word();
    let wanted = propose(&daemon, 2);

    daemon.sysknife(&["cancel", &cancelled]).succeeded();

    console.wait_for(&format!("{cancelled} is cancelled now"));
    console
        .type_the_word()
        .wait_for(&format!("{wanted} approved"));
    assert_state(&daemon.agent().execute(&wanted), "succeeded");
}
