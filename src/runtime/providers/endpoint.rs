//! Each API's URL and authentication header, and the fields that ask for a stream.

use serde_json::{Value, json};

use super::models::{self, ModelProfile, Vendor};
use crate::plan::{Api, Model};
use crate::runtime::percent;

const VERTEX_VERSION: &str = "vertex-2023-10-16";

/// The place and the manner in which the built-in client calls a model.
pub(crate) struct Endpoint<'m> {
    api: Api,
    model: &'m Model,
    /// The base URL without its query, and then the query with its `?`.
    base: (&'m str, &'m str),
    /// Whether the base URL is a publisher's on Vertex AI.
    is_vertex: bool,
    is_streamed: bool,
}

impl<'m> Endpoint<'m> {
    /// As in the official SDKs, a base URL includes the API version only for OpenAI.
    pub fn new(api: Api, model: &'m Model) -> Result<Endpoint<'m>, String> {
        let base = match (model.base_url.as_deref(), api) {
            (Some(base), _) => base,
            (None, Api::Anthropic) => "https://api.anthropic.com",
            (None, Api::OpenaiChat | Api::OpenaiResponses) => "https://api.openai.com/v1",
            (None, Api::Gemini) => "https://generativelanguage.googleapis.com",
            (None, Api::Bedrock) => {
                let example = "https://bedrock-runtime.us-east-1.amazonaws.com";
                return Err(format!(
                    "it needs its region's address as `base-url`, such as `{example}`, and a Bedrock API key as `key`"
                ));
            }
        };
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let base = base.trim_end_matches('/');
        Ok(Endpoint {
            api,
            model,
            base: (base, query),
            is_vertex: base.ends_with("/publishers/google") || base.ends_with("/publishers/anthropic"),
            is_streamed: model.parameters.get("stream") != Some(&Value::Bool(false)),
        })
    }

    pub fn url(&self) -> Result<String, String> {
        let id = models::id(self.model)?;
        let by_mode = |streamed, whole| if self.is_streamed { streamed } else { whole };
        let (base, query) = self.base;
        let path = match self.api {
            Api::Anthropic if self.is_vertex => {
                // Vertex's ids have an `@`, which a path may hold.
                format!(
                    "models/{}:{}",
                    percent::encode(id).replace("%40", "@"),
                    by_mode("streamRawPredict", "rawPredict")
                )
            }
            Api::Anthropic => "v1/messages".into(),
            Api::OpenaiChat => "chat/completions".into(),
            Api::OpenaiResponses => "responses".into(),
            Api::Gemini => {
                let (collection, name) = match id.split_once('/') {
                    Some((collection @ ("models" | "tunedModels"), name)) => (collection, name),
                    _ => ("models", id),
                };
                let version = if self.is_vertex { "" } else { "v1beta/" };
                let method = by_mode("streamGenerateContent", "generateContent");
                format!("{version}{collection}/{}:{method}", percent::encode(name))
            }
            Api::Bedrock => {
                format!("model/{}/{}", percent::encode(id), by_mode("converse-stream", "converse"))
            }
        };
        let as_events = match query {
            _ if self.api != Api::Gemini || !self.is_streamed => "",
            "" => "?alt=sse",
            _ => "&alt=sse",
        };
        Ok(format!("{base}/{path}{query}{as_events}"))
    }

    pub fn auth_header(&self, key: &str) -> (&'static str, String) {
        // Vertex takes an access token for a project's address, and an API key for the address that names none.
        let takes_token = self.is_vertex && self.base.0.contains("/projects/");
        match self.api {
            Api::Anthropic if !takes_token => ("x-api-key", key.into()),
            Api::Gemini if !takes_token => ("x-goog-api-key", key.into()),
            _ => ("authorization", format!("Bearer {key}")),
        }
    }

    /// Adds to a request's body what only this endpoint needs.
    pub fn complete_body(&self, body: &mut Value) {
        let Value::Object(body) = body else { return };
        if self.is_streamed && !matches!(self.api, Api::Gemini | Api::Bedrock) {
            body.insert("stream".into(), true.into());
            // Mistral always sends its usage, and refuses fields that it does not know.
            if self.api == Api::OpenaiChat && ModelProfile::of(self.model).vendor != Vendor::Mistral {
                body.entry("stream_options").or_insert(json!({"include_usage": true}));
            }
        }
        if self.is_vertex && self.api == Api::Anthropic {
            body.shift_remove("model");
            body.entry("anthropic_version").or_insert(VERTEX_VERSION.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses() {
        for (api, base_url, expected) in [
            (Api::Anthropic, None, "https://api.anthropic.com/v1/messages"),
            (Api::OpenaiChat, Some("http://x.test/v1/"), "http://x.test/v1/chat/completions"),
            (Api::OpenaiResponses, Some("https://x.test/v1?v=2"), "https://x.test/v1/responses?v=2"),
            (
                Api::Gemini,
                Some("https://x.test"),
                "https://x.test/v1beta/models/a%2F..%3Fb:streamGenerateContent?alt=sse",
            ),
            (
                Api::Bedrock,
                Some("https://x.test"),
                "https://x.test/model/models%2Fa%2F..%3Fb/converse-stream",
            ),
        ] {
            let id = Some("models/a/..?b".into());
            let model = Model { id, base_url: base_url.map(String::from), ..Model::default() };
            assert_eq!(Endpoint::new(api, &model).unwrap().url().unwrap(), expected);
        }
        assert!(Endpoint::new(Api::Bedrock, &Model::default()).err().unwrap().contains("`base-url`"));
        assert!(Endpoint::new(Api::Gemini, &Model::default()).unwrap().url().unwrap_err().contains("`id=`"));
    }
}
