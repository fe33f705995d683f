mod answers;
mod keys;
mod limits;
mod masks;
mod real;
mod server;

use sysknife_content::Direction;
use sysknife_models_protocol::settings::Api;

use self::server::{KEY, Server, judge, reply};
use super::{Judge, Settings};

const APIS: [Api; 2] = [Api::OpenAi, Api::Anthropic];

fn ask(judge: &Judge, text: &str) -> Result<bool, String> {
    judge.is_hostile(text, Direction::Result)
}

fn cause(judge: &Judge) -> String {
    ask(judge, "a text").unwrap_err()
}
