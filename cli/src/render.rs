//! Answers, for people.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use sysknife_base::text::{clipped, visible, visible_lines};
use sysknife_catalogue::{Kind, find};
use sysknife_protocol::{Header, Listing, State, Transaction, TxnId};
use sysknife_setup::doctor::{Check, Diagnosis, Health};

use crate::terminal::{self, BAD, BOLD, CAUTION, GOOD};

pub fn actions(answer: &Value) -> String {
    match answer["actions"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default()
    {
        [] => "No action fits these words. Try others; `sysknife actions` lists them all.\nFor a command that no action covers, there is program.run.".into(),
        [only] if only.get("schema").is_some() => action(only["name"].as_str().unwrap_or_default()),
        found => table(
            found
                .iter()
                .map(|entry| {
                    ["name", "kind", "summary"]
                        .map(|key| cell(&entry[key]))
                        .into()
                })
                .collect(),
        ),
    }
}

pub fn action(name: &str) -> String {
    let Ok(action) = find(name) else {
        return String::new();
    };
    let verb = if action.kind() == Kind::Read {
        "read"
    } else {
        "plan"
    };
    let pair = |(key, value): (&String, &Value)| match cell(value) {
        plain
            if plain.chars().all(|character| {
                character.is_ascii_alphanumeric() || "/.,_-".contains(character)
            }) =>
        {
            format!(" {key}={plain}")
        }
        _ => format!(
            " {key}='{}'",
            value
                .as_str()
                .unwrap_or_default()
                .trim_end()
                .replace('\'', r"'\''")
        ),
    };
    let example: String = action
        .example()
        .as_object()
        .into_iter()
        .flatten()
        .map(pair)
        .collect();
    let arguments = table(
        action
            .arguments()
            .into_iter()
            .map(|row| [String::new()].into_iter().chain(row).collect())
            .collect(),
    );
    let parts = [
        format!("{BOLD}{name}{BOLD:#}: {}", action.description()),
        arguments,
        format!("  sysknife {verb} {name}{example}"),
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn transaction(transaction: &Transaction) -> String {
    let mut lines = Vec::new();
    lines.extend(
        transaction
            .preview
            .as_deref()
            .map(|preview| terminal::preview(preview) + "\n"),
    );
    let style = match transaction.state {
        State::Succeeded | State::Unchanged | State::Approved => GOOD,
        state if state.is_final() => BAD,
        _ => CAUTION,
    };
    lines.push(format!(
        "{BOLD}{}{BOLD:#} {style}{}{style:#}: {}",
        transaction.txn,
        transaction.state,
        visible(&transaction.message)
    ));
    lines.extend(
        transaction
            .undone_by
            .iter()
            .map(|undo| format!("{BOLD}undone by{BOLD:#} {undo}")),
    );
    lines.extend(
        transaction
            .left
            .iter()
            .map(|sentence| format!("{CAUTION}left:{CAUTION:#} {}", visible(sentence))),
    );
    lines.extend(transaction.detail.as_deref().map(terminal::quoted));
    if transaction.preview.is_some() {
        let approval = transaction
            .approver
            .as_ref()
            .zip(transaction.method)
            .map(|(by, method)| format!(", approved by {} ({method})", visible(by)));
        let requester = requester(&transaction.header);
        let time = local(transaction.header.proposed_at);
        lines.push(format!(
            "{}, requested by {requester} at {time}{}",
            transaction.header.rating(),
            approval.unwrap_or_default()
        ));
    }
    lines.extend(transaction.result.as_ref().map(value));
    match (&transaction.approve_with, &transaction.hint) {
        (Some(command), _) => {
            let host = transaction
                .host
                .as_ref()
                .map_or(String::new(), |host| format!(" --host {}", visible(host)));
            lines.push(format!(
                "{BOLD}next:{BOLD:#} {}, then sysknife execute {}{host}",
                visible(command),
                transaction.txn
            ))
        }
        (None, Some(hint)) => lines.push(format!("{BOLD}next:{BOLD:#} {}", visible(hint))),
        (None, None) => {}
    }
    lines.join("\n")
}

/// Who asked, and whether from inside confinement.
pub fn requester(header: &Header) -> String {
    let name = visible(&header.requester);
    if header.requester_confined {
        format!("{name} (confined)")
    } else {
        name
    }
}

pub fn listing(listing: &Listing) -> String {
    let row = |transaction: &Transaction| {
        let header = &transaction.header;
        let approver = transaction.approver.clone().unwrap_or("-".into());
        let more = if header.steps.len() > 1 {
            format!(" (+{})", header.steps.len() - 1)
        } else {
            String::new()
        };
        let first = clipped(header.steps.first().map_or("", |step| step), 70);
        let cells = [
            transaction.txn.to_string(),
            local(header.proposed_at),
            transaction.state.to_string(),
            if header.risk_is_assumed {
                "sealed".into()
            } else {
                header.risk.to_string()
            },
        ];
        cells
            .into_iter()
            .chain([requester(header), approver, first + &more])
            .map(|cell| visible(&cell))
            .collect()
    };
    match &listing.transactions[..] {
        [] => "No transactions.".into(),
        [only] if only.preview.is_some() => transaction(only),
        all => {
            let heading = [
                "TXN",
                "REQUESTED",
                "STATE",
                "RISK",
                "BY",
                "APPROVER",
                "STEPS",
            ]
            .map(String::from)
            .into();
            let more = if listing.truncated {
                "\nThere are older ones: raise --limit."
            } else {
                ""
            };
            let rows = [heading].into_iter().chain(all.iter().map(row)).collect();
            let remarks = all
                .iter()
                .map(|one| remarks(&one.header.reason, one.undone_by.as_ref()));
            table_with(rows, remarks) + more
        }
    }
}

/// The lines under a transaction's row: why it was asked for, and whether it has been undone.
pub fn remarks(reason: &str, undone_by: Option<&TxnId>) -> Vec<String> {
    let mut lines = Vec::new();
    let reason = reason.split_whitespace().collect::<Vec<_>>().join(" ");
    if !reason.is_empty() {
        lines.push(terminal::quoted(&clipped(&reason, 200)));
    }
    lines.extend(undone_by.map(|undo| format!("   {CAUTION}undone by {undo}{CAUTION:#}")));
    lines
}

/// A table with a heading, and with further lines under each of its other rows.
pub fn table_with(rows: Vec<Vec<String>>, under: impl Iterator<Item = Vec<String>>) -> String {
    let mut lines = Vec::new();
    let under = [Vec::new()].into_iter().chain(under);
    for (row, further) in table(rows).lines().zip(under) {
        lines.push(row.to_owned());
        lines.extend(further);
    }
    lines.join("\n")
}

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    diagnosis
        .checks
        .iter()
        .map(check)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn check(check: &Check) -> String {
    let (style, word) = match check.status {
        Health::Ok => (GOOD, "ok  "),
        Health::Warn => (CAUTION, "warn"),
        Health::Fail => (BAD, "FAIL"),
    };
    let fix = check
        .fix
        .as_ref()
        .map(|fix| format!("\n      fix: {}", visible(fix)))
        .unwrap_or_default();
    format!(
        "{style}{word}{style:#}  {}: {}{fix}",
        check.name,
        visible(&check.detail)
    )
}

/// Any read's result: a file as its text, a program's output as quoted lines, lists of records as tables, and the rest
/// as `name  value`.
pub fn value(answer: &Value) -> String {
    if let Ok(proposed) = serde_json::from_value(answer.clone()) {
        return transaction(&proposed);
    }
    let fields = match answer {
        Value::Object(fields) => fields,
        Value::Array(results) => return results.iter().map(value).collect::<Vec<_>>().join("\n\n"),
        other => return cell(other),
    };
    if let (Some(content), 2) = (answer["content"].as_str(), fields.len()) {
        return visible_lines(content.strip_suffix('\n').unwrap_or(content));
    }
    let (lists, plain): (Vec<_>, Vec<_>) =
        fields.iter().partition(|(_, field)| field[0].is_object());
    let (texts, plain): (Vec<_>, Vec<_>) = plain
        .into_iter()
        .partition(|(_, field)| field.as_str().is_some_and(|text| text.contains('\n')));
    let texts = texts.into_iter().map(|(name, text)| {
        let lines = terminal::quoted(text.as_str().unwrap_or_default());
        format!("{name}\n{lines}")
    });
    let plain = table(
        plain
            .into_iter()
            .map(|(name, field)| vec![name.clone(), cell(field)])
            .collect(),
    );
    let lists = lists.into_iter().map(|(_, list)| {
        records(
            list.as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_object)
                .collect(),
        )
    });
    [plain]
        .into_iter()
        .chain(texts)
        .chain(lists)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn records(records: Vec<&Map<String, Value>>) -> String {
    let columns: Vec<_> = records
        .iter()
        .max_by_key(|record| record.len())
        .into_iter()
        .flat_map(|record| record.keys())
        .collect();
    let row = |record: &&Map<_, _>| {
        columns
            .iter()
            .map(|name| cell(record.get(*name).unwrap_or(&Value::Null)))
            .collect()
    };
    table(
        [columns.iter().map(|name| name.to_uppercase()).collect()]
            .into_iter()
            .chain(records.iter().map(row))
            .collect(),
    )
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => visible(text),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => visible(&other.to_string()),
    }
}

pub fn table(rows: Vec<Vec<String>>) -> String {
    // One long cell overflows its own row instead of widening all of them.
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(48)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_programs_output_keeps_its_lines_and_none_can_pass_for_sysknifes_own() {
        let result = json!({"exit_code": 0, "stdout": "a\nnext: b\u{1b}[2J\n"});

        let shown = anstream::adapter::strip_str(&value(&result)).to_string();

        assert_eq!(
            shown,
            "exit_code  0\nstdout\n   │ a\n   │ next: b<U+001B>[2J"
        );
    }
}
