//! Each API's URL and authentication header.

use super::models;
use crate::plan::{Api, Model};
use crate::runtime::percent;

pub(super) const BEDROCK_NEEDS_SIGNING: &str =
    "`bedrock` requests must be signed: send the body with an AWS SDK";

/// The request's URL. As in the official SDKs, a base URL includes the API version only for OpenAI.
pub(crate) fn endpoint(api: Api, model: &Model) -> Result<String, String> {
    const OPENAI: &str = "https://api.openai.com/v1";
    let (default_base, path) = match api {
        Api::Anthropic => ("https://api.anthropic.com", "v1/messages".into()),
        Api::OpenaiChat => (OPENAI, "chat/completions".into()),
        Api::OpenaiResponses => (OPENAI, "responses".into()),
        Api::Gemini => ("https://generativelanguage.googleapis.com", gemini_path(models::id(model)?)),
        Api::Bedrock => return Err(BEDROCK_NEEDS_SIGNING.into()),
    };
    let base = model.base_url.as_deref().unwrap_or(default_base);
    let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    Ok(format!("{}/{path}{query}", base.trim_end_matches('/')))
}

pub(crate) fn auth_header(api: Api, key: &str) -> (&'static str, String) {
    match api {
        Api::Anthropic => ("x-api-key", key.into()),
        Api::Gemini => ("x-goog-api-key", key.into()),
        Api::OpenaiChat | Api::OpenaiResponses | Api::Bedrock => ("authorization", format!("Bearer {key}")),
    }
}

fn gemini_path(model_id: &str) -> String {
    let (collection, name) = match model_id.split_once('/') {
        Some((collection @ ("models" | "tunedModels"), name)) => (collection, name),
        _ => ("models", model_id),
    };
    format!("v1beta/{collection}/{}:generateContent", percent::encode(name))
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
            (Api::Gemini, Some("https://x.test"), "https://x.test/v1beta/models/a%2F..%3Fb:generateContent"),
        ] {
            let id = Some("models/a/..?b".into());
            let model = Model { id, base_url: base_url.map(String::from), ..Model::default() };
            assert_eq!(endpoint(api, &model).unwrap(), expected);
        }
        assert!(endpoint(Api::Bedrock, &Model::default()).unwrap_err().contains("signed"));
        assert!(endpoint(Api::Gemini, &Model::default()).unwrap_err().contains("`id=`"));
    }
}
