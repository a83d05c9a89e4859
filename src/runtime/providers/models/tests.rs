use super::*;

fn profile(api: Api, id: &str) -> ModelProfile {
    ModelProfile::on(api, &Model { id: Some(id.into()), ..Model::default() })
}

#[test]
fn every_spelling_gives_one_name() {
    const REGIONAL: Spelling = Spelling::Bedrock { region: Some("us") };
    for (id, name, spelling) in [
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5", Spelling::Plain),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5", Spelling::Plain),
        ("claude-3-5-haiku-latest", "claude-haiku-3-5", Spelling::Plain),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5", Spelling::Vertex),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5", REGIONAL),
        ("global.anthropic.claude-opus-5", "claude-opus-5", Spelling::Bedrock { region: Some("global") }),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", "nova-pro", REGIONAL),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "a1", Spelling::Plain),
        ("deepseek.v3.2", "deepseek-v3-2", Spelling::Bedrock { region: None }),
        ("anthropic/claude-3.7-sonnet:thinking", "claude-sonnet-3-7", Spelling::Routed),
        ("Qwen/Qwen2.5-7B", "qwen2-5-7b", Spelling::Routed),
        ("llama3.1:8b", "llama3-1", Spelling::Plain),
        ("models/gemini-2.5-pro", "gemini-2-5-pro", Spelling::Plain),
        ("ft:gpt-4.1-2025-04-14:acme::a1", "gpt-4-1", Spelling::FineTune),
        ("gpt-4o-mini-2024-07-18.ft-0e2", "gpt-4o-mini", Spelling::FineTune),
        ("", "", Spelling::Plain),
    ] {
        let read = ModelId::parse(id);
        assert_eq!((read.name.as_str(), read.spelling), (name, spelling), "{id}");
    }
}

#[test]
fn a_deployments_name_is_no_model() {
    for id in ["claude-team-7", "prod-gpt-5.6", "gpt-4all", "gpt-team-6", "opus-5", "o11y-chat", "novato"] {
        for api in Api::ALL {
            assert_eq!(profile(api, id).vendor, Vendor::Unknown, "{id}");
        }
    }
    assert!(profile(Api::Anthropic, "claude-sonnet-team-7").sampling);
    assert!(profile(Api::Anthropic, "claude-opus-4-20250514").sampling);
}

#[test]
fn only_some_models_obey_a_later_system_message() {
    for (api, obeying, others) in [
        (
            Api::Anthropic,
            "claude-opus-4-8 claude-opus-6 claude-fable-5 claude-sonnet-5-6",
            "claude-sonnet-4-6 claude-sonnet-5 claude-sonnet-5-5 claude-haiku-5-5 claude-mythos-preview local",
        ),
        (
            Api::OpenaiChat,
            "gpt-4o gpt-5.6 o3",
            "gpt-6.1-sol gpt-oss-20b Qwen/Qwen3.5-9B anthropic/claude-opus-5 x",
        ),
    ] {
        assert!(obeying.split(' ').all(|id| profile(api, id).later_system), "{obeying}");
        assert!(others.split(' ').all(|id| !profile(api, id).later_system), "{others}");
    }
}

#[test]
fn bedrock_ids() {
    for (id, lifetimes, enforces) in [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "5m 1h", true),
        ("global.anthropic.claude-fable-5-1", "5m 1h", false),
        ("anthropic.claude-sonnet-4-20250514-v1:0", "5m", false),
        ("anthropic.claude-3-haiku-20240307-v1:0", "", false),
        ("us.amazon.nova-pro-v1:0", "5m", false),
        ("meta.llama3-1-70b-instruct-v1:0", "", false),
        ("us.xai.grok-4.6", "", false),
        ("qwen.qwen3-32b-v1:0", "", true),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "5m 1h", false),
    ] {
        let model = profile(Api::Bedrock, id);
        assert_eq!(
            (model.mark_lifetimes.join(" ").as_str(), model.structured_output),
            (lifetimes, enforces),
            "{id}"
        );
    }
}

/// `tests/tools/model_data.py` takes the flags from litellm. A flag says that a request is accepted, so it may be
/// true where the table, which also asks whether it is obeyed, says no.
#[test]
fn the_table_agrees_with_litellm() {
    const ACCEPTED_BUT_IGNORED: [&str; 3] = ["claude-sonnet-5", "claude-sonnet-5-5", "claude-haiku-5-5"];
    let mut disagreements = Vec::new();
    let rows: Vec<_> =
        include_str!("litellm_flags.tsv").lines().filter(|line| !line.starts_with('#')).collect();
    for line in &rows {
        let [api, id, flag, listed] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (api, listed) = (crate::plan::from_serde_name(api).unwrap(), listed == "true");
        let model = profile(api, id);
        let ours = match flag {
            "assistant_prefill" => model.prefill,
            "sampling_params" => model.sampling,
            "forced_tool_use" => model.forced_tools,
            "prompt_cache_breakpoint" => !model.mark_lifetimes.is_empty(),
            "mid_conversation_system" => {
                model.later_system || ACCEPTED_BUT_IGNORED.contains(&ModelId::parse(id).name.as_str())
            }
            // Asking in words is always safe, so on Bedrock the table needs a second source to agree.
            "native_structured_output" => model.structured_output || api == Api::Bedrock && listed,
            other => panic!("unknown flag {other}"),
        };
        if ours != listed {
            disagreements.push(*line);
        }
    }
    assert!(rows.len() > 200);
    assert_eq!(disagreements, [] as [&str; 0]);
}
