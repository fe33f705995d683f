//! The eight tools. Actions are found through `actions`, so this list does not grow with the catalogue.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sysknife_base::{ActionCall, Refusal, Result, text};
use sysknife_catalogue::schema;
use sysknife_catalogue::value::Within;
use sysknife_client::firewall::Firewall;
use sysknife_client::{HistoryQuery, Hosts, PlanArgs, Verbs};
use sysknife_protocol::{MAX_WAIT_SECONDS, Transaction};
use sysknife_setup::{Person, doctor};

use crate::paging::Pager;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ActionsArgs {
    /// What you want to do, in a few words, for the best matches. An exact name gives its schema and an example. Leave out to list everything.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArgs {
    /// An action of kind "read", such as `service.status`.
    action: String,
    /// As the action's schema says.
    #[serde(default)]
    args: Map<String, Value>,
    /// From `more` in an answer that was cut short.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExecuteArgs {
    /// From `plan` or `undo`.
    txn: String,
    /// Default: 25.
    wait_seconds: Option<Within<0, MAX_WAIT_SECONDS>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TxnArgs {
    /// The transaction's id.
    txn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HistoryArgs {
    /// Only this transaction, with its preview and results.
    txn: Option<String>,
    /// Such as `yesterday`, `2 hours ago` or `2026-03-01`.
    since: Option<String>,
    /// Default: 20.
    limit: Option<Within<1, 10_000>>,
    /// Such as `failed,rolled_back`, or `undone`.
    state: Option<String>,
    /// Only those about this file, or anything below this folder.
    path: Option<String>,
    /// Only those about this systemd unit.
    unit: Option<String>,
    /// Only those that this user requested, or that name this account.
    user: Option<String>,
    /// `changes` or `reads`. Default: both, and reads have `only_reads: true`.
    only: Option<String>,
    /// From `more` in an answer that was cut short.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoArgs {}

/// Each is about the daemon of one host.
const WITH_HOST: [&str; 6] = ["read", "plan", "execute", "undo", "cancel", "history"];
/// Six tools repeat the hosts' names, and the list of tools must stay under 12 KB.
const MAX_BYTES_OF_HOSTS: usize = 600;

pub fn list() -> Vec<Tool> {
    let mut tools = for_this_host();
    let hosts = Hosts::load().unwrap_or_default().hosts;
    let mut bytes = 0;
    let fits = |host: &&String| {
        bytes += host.len() + ", ".len();
        bytes <= MAX_BYTES_OF_HOSTS
    };
    let named = hosts.iter().take_while(fits).count();
    let more = if named < hosts.len() {
        ", and others"
    } else {
        ""
    };
    let names = hosts[..named].join(", ");
    let description = format!(
        "Another host: {names}{more}. Leave out for this one. A txn belongs to the host that gave it."
    );
    for tool in tools
        .iter_mut()
        .filter(|tool| !hosts.is_empty() && WITH_HOST.contains(&&*tool.name))
    {
        std::sync::Arc::make_mut(&mut tool.input_schema)["properties"]["host"] =
            json!({"type": "string", "description": description});
    }
    tools
}

fn for_this_host() -> Vec<Tool> {
    let looks = || {
        ToolAnnotations::new()
            .read_only(true)
            .destructive(false)
            .idempotent(true)
            .open_world(false)
    };
    let proposes = || looks().read_only(false).idempotent(false);
    vec![
        tool::<ActionsArgs>(
            "actions",
            "Find what can be read or changed on this Linux host: packages, services, files, users, firewall and more.",
            looks(),
        ),
        tool::<ReadArgs>(
            "read",
            "Run one read action, such as system.info, service.status, journal.search or file.read. If the answer has \
             a `txn`, this host wants reads approved: go on as after `plan`.",
            looks().open_world(true),
        ),
        tool::<PlanArgs>(
            "plan",
            "Propose a change as root, in one or more steps, and get its real effect as a preview. Nothing changes yet. \
             Ask the user to run `approve_with` in their own terminal (you cannot approve), then call `execute`.",
            proposes(),
        ),
        tool::<ExecuteArgs>(
            "execute",
            "Wait for a person's approval, run the plan once, and wait for the outcome. Call it again while `state` is \
             proposed, approved or running. On awaiting_confirmation, have the user run `confirm_with` at once.",
            proposes()
                .destructive(true)
                .idempotent(true)
                .open_world(true),
        ),
        tool::<TxnArgs>(
            "undo",
            "Propose the reverse of a transaction that ran. Go on as after `plan`.",
            proposes(),
        ),
        tool::<TxnArgs>(
            "cancel",
            "Withdraw a transaction that has not started.",
            proposes().idempotent(true),
        ),
        tool::<HistoryArgs>(
            "history",
            "List transactions, latest first, each with its `reason` and any `undone_by`, or show one in full.",
            looks(),
        ),
        tool::<NoArgs>(
            "doctor",
            "Check the daemon, approval, the log and the clients, and say how to fix what is wrong.",
            looks(),
        ),
    ]
}

fn tool<A: JsonSchema>(
    name: &'static str,
    description: &'static str,
    annotations: ToolAnnotations,
) -> Tool {
    let Value::Object(schema) = schema::flat::<A>() else {
        unreachable!("a struct's schema is an object")
    };
    Tool::new(name, description, schema).with_annotations(annotations)
}

pub async fn call(
    verbs: &Verbs,
    tool: &str,
    mut args: Map<String, Value>,
    progress: impl Fn(&str),
) -> Result<Value> {
    // Gemini CLI adds this to every schema that it shows its model.
    args.shift_remove("wait_for_previous");
    let asked = args.clone();
    let again = Pager {
        tool,
        arguments: &asked,
        prefix: "",
    };
    if WITH_HOST.contains(&tool) {
        args.shift_remove("host");
    }
    match tool {
        "actions" => Ok(verbs.actions(&parse::<ActionsArgs>(&args)?.query.unwrap_or_default())),
        "read" => {
            let ReadArgs {
                action,
                args,
                cursor,
            } = parse(&args)?;
            let firewall = Firewall::load(verbs.client())?;
            let call = ActionCall { action, args };
            let read = firewall.admit(call.clone()).await?;
            let answer = verbs.read(call).await?;
            again.page(firewall.receive(read, answer).await?, cursor)
        }
        "plan" => transaction(verbs, tool, verbs.plan(parse(&args)?).await?).await,
        "execute" => {
            let ExecuteArgs { txn, wait_seconds } = parse(&args)?;
            transaction(
                verbs,
                tool,
                verbs
                    .execute(
                        txn.parse()?,
                        wait_seconds.map_or(MAX_WAIT_SECONDS, Within::get),
                        progress,
                    )
                    .await?,
            )
            .await
        }
        "undo" => {
            transaction(
                verbs,
                tool,
                verbs.undo(parse::<TxnArgs>(&args)?.txn.parse()?).await?,
            )
            .await
        }
        "cancel" => {
            transaction(
                verbs,
                tool,
                verbs.cancel(parse::<TxnArgs>(&args)?.txn.parse()?).await?,
            )
            .await
        }
        "history" => {
            let HistoryArgs {
                txn,
                since,
                limit,
                state,
                path,
                unit,
                user,
                only,
                cursor,
            } = parse(&args)?;
            let txn = txn.map(|txn| txn.parse()).transpose()?;
            let query = HistoryQuery {
                since,
                limit: limit.map(|limit| limit.get() as usize),
                state,
                path,
                unit,
                user,
                only,
            };
            let listing = verbs.history(txn, &query).await?;
            again.page(
                Firewall::load(verbs.client())?
                    .masked(tool, json!(listing))
                    .await?,
                cursor,
            )
        }
        "doctor" => {
            parse::<NoArgs>(&args)?;
            let person = Person::current()?;
            let status = doctor::status(verbs.client()).await;
            Ok(json!(
                doctor::diagnose(verbs.client(), &person, status).await
            ))
        }
        _ => Err(Refusal::invalid(
            format!("there is no tool {}", text::word(&text::clipped(tool, 60))),
            "actions go through `read` or `plan`, and only a person can approve",
        )),
    }
}

/// What does not fit is fetched through `history`, since calling `plan` again would propose it again.
async fn transaction(verbs: &Verbs, tool: &str, transaction: Transaction) -> Result<Value> {
    let host = verbs
        .client()
        .host()
        .map(|host| ("host".into(), json!(host)));
    let arguments = Map::from_iter(
        [("txn".into(), json!(transaction.txn))]
            .into_iter()
            .chain(host),
    );
    let masked = match Firewall::load(verbs.client()) {
        Ok(firewall) => firewall.masked(tool, json!(transaction)).await,
        Err(refusal) => Err(refusal),
    };
    // What has happened must be told even then, without the parts that come from files and programs.
    let answer = masked.unwrap_or_else(|refusal| {
        let hint = Some(format!(
            "its preview and output are left out: {refusal}; {}",
            refusal.hint
        ));
        json!(Transaction {
            preview: None,
            detail: None,
            result: None,
            hint,
            ..transaction
        })
    });
    Pager {
        tool: "history",
        arguments: &arguments,
        prefix: "/transactions/0",
    }
    .page(answer, None)
}

fn parse<A: DeserializeOwned + JsonSchema>(args: &Map<String, Value>) -> Result<A> {
    schema::parse(args).map_err(|error| {
        let mut refusal = Refusal::invalid(
            error,
            "call the tool again with arguments that fit the schema",
        );
        refusal.extra.schema = Some(schema::flat::<A>());
        refusal
    })
}
