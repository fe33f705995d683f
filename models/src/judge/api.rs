//! The shapes of requests and answers: OpenAI's chat completions, and Anthropic's messages.

use serde_json::{Value, json};
use sysknife_models_protocol::settings::Api;

use super::{Failure, Question, Settings};

/// A verdict takes about 25. The rest is for a model that thinks first.
const MAX_TOKENS: u32 = 2048;
/// How servers speak of structured output when they object to it.
const NAMES_OF_SCHEMA: [&str; 5] = [
    "response_format",
    "output_config",
    "output_format",
    "output format",
    "schema",
];

/// An API, and those of its optional parameters that this server takes. No one set suits them all.
#[derive(Clone)]
pub struct Dialect {
    api: Api,
    model: String,
    takes_temperature: bool,
    takes_schema: bool,
    /// OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
    takes_completion_tokens: bool,
}

impl Dialect {
    pub fn new(settings: &Settings) -> Self {
        Self {
            api: settings.api,
            model: settings.model.trim().into(),
            takes_temperature: true,
            takes_schema: true,
            takes_completion_tokens: settings.api == Api::OpenAi,
        }
    }

    pub fn path(&self) -> &'static str {
        match self.api {
            Api::OpenAi => "chat/completions",
            Api::Anthropic => "messages",
        }
    }

    pub fn request(&self, question: &Question) -> Value {
        let user = json!({"role": "user", "content": question.message});
        let schema = Question::schema();
        let (mut request, format_name, format) = match self.api {
            Api::OpenAi => (
                json!({"model": self.model, "messages": [{"role": "system", "content": question.instructions}, user]}),
                "response_format",
                json!({"type": "json_schema", "json_schema": {"name": "verdict", "strict": true, "schema": schema}}),
            ),
            Api::Anthropic => (
                json!({"model": self.model, "system": question.instructions, "messages": [user]}),
                "output_config",
                json!({"format": {"type": "json_schema", "schema": schema}}),
            ),
        };
        request[if self.takes_completion_tokens {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = MAX_TOKENS.into();
        if self.takes_temperature {
            request["temperature"] = 0.into();
        }
        if self.takes_schema {
            request[format_name] = format;
        }
        request
    }

    /// Gives up one parameter that `objection` names. False if there is none left to give up.
    pub fn give_way_to(&mut self, objection: &str) -> bool {
        let objection = objection.to_ascii_lowercase();
        let parameters = [
            (
                &mut self.takes_completion_tokens,
                &["max_completion_tokens"][..],
            ),
            (&mut self.takes_temperature, &["temperature"]),
            (&mut self.takes_schema, &NAMES_OF_SCHEMA),
        ];
        let mut named = parameters
            .into_iter()
            .filter(|(_, names)| names.iter().any(|name| objection.contains(name)));
        named.any(|(is_taken, _)| std::mem::take(is_taken))
    }

    /// What the model said, without the thinking that the server has set apart.
    pub fn answer_in(&self, body: &str) -> Result<String, Failure> {
        let body: Value = serde_json::from_str(body).map_err(|_| Failure::Malformed)?;
        let choice = &body["choices"][0];
        let (content, ending) = match self.api {
            Api::OpenAi => (&choice["message"]["content"], &choice["finish_reason"]),
            Api::Anthropic => (&body["content"], &body["stop_reason"]),
        };
        let has_refused = choice["message"]["refusal"]
            .as_str()
            .is_some_and(|refusal| !refusal.is_empty());
        match (ending.as_str(), content) {
            _ if has_refused => Err(Failure::Declined),
            (Some("refusal" | "content_filter"), _) => Err(Failure::Declined),
            (Some("length" | "max_tokens"), _) => Err(Failure::OutOfTokens),
            (_, Value::String(text)) => Ok(text.clone()),
            (_, Value::Array(blocks)) => Ok(blocks
                .iter()
                .filter(|block| block["type"] == "text")
                .filter_map(|block| block["text"].as_str())
                .collect()),
            _ => Err(Failure::Malformed),
        }
    }
}
