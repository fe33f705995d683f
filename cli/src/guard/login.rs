//! `sysknife login`.

use std::env;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use sysknife_base::Result;
use sysknife_guard::Folders;
use sysknife_proxy::login::{Account, Registration, open_browser};

use crate::output::Output;

/// A secret on the command line could be read by every user.
const SECRET_VARIABLE: &str = "SYSKNIFE_CLIENT_SECRET";

#[derive(Args)]
pub struct Options {
    /// The server's address, as the proxy's --url has it
    url: String,
    /// A client that you have registered with the provider. Its secret, if any, is taken from SYSKNIFE_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The browser returns to http://127.0.0.1:PORT/callback. Default: a free port
    #[arg(long)]
    port: Option<u16>,
    /// Ask for this scope, in place of those that the server names. It may be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// Delete the tokens instead
    #[arg(long, conflicts_with_all = ["client_id", "port", "scope"])]
    remove: bool,
}

pub fn run(options: Options, output: Output) -> Result<ExitCode> {
    let account = Account::of(&options.url, &Folders::of_this_user(None)?.state)?;
    let server = account.server();
    let (state, sentence) = if !options.remove {
        let registration = Registration {
            client_id: options.client_id,
            client_secret: env::var(SECRET_VARIABLE).ok(),
            port: options.port.unwrap_or(0),
            scopes: options.scope,
        };
        account.sign_in(registration, |link| {
            output.tell(&format!("To sign in, open this link:\n{link}\n"));
            open_browser(link);
        })?;
        ("signed_in", format!("Signed in to {server}."))
    } else if account.forget()? {
        let sentence = format!(
            "Deleted the login to {server}. Its provider's own settings can end the access too."
        );
        ("removed", sentence)
    } else {
        ("unchanged", format!("There is no login to {server}."))
    };
    output.report(&json!({"server": server, "state": state}), |_| {
        sentence + "\n"
    });
    Ok(ExitCode::SUCCESS)
}
