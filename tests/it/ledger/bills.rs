//! Usage arithmetic, worked by hand. Each request has a prompt of 10,000 tokens, 6,000 of them read, and 500 of output.

use std::time::Duration;

use promptplan::{Assembly, ErrorKind};

use super::*;
use crate::support::Clock;

/// Uncached, read and written tokens; then the bill, and the bill with no cache.
fn bill(model: &str, usage: Value) -> ([u64; 3], Option<f64>, Option<f64>) {
    let entry = record(&moody(&format!("model m {model}")).builder().load().unwrap(), json!({}), usage);
    (
        [entry.usage.input, entry.usage.cache_read, entry.usage.cache_write],
        entry.cost,
        entry.cost_without_cache,
    )
}

fn claude() -> Value {
    json!({"input_tokens": 1000, "cache_read_input_tokens": 6000, "cache_creation_input_tokens": 3000, "output_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}})
}

#[test]
fn anthropic_leaves_cached_tokens_out_of_its_input() {
    // 1,000 × $2 + 6,000 × $0.10 + 1,000 × $2.50 + 2,000 × $4 + 500 × $10, against 10,000 × $2 + 500 × $10.
    let expected = ([1000, 6000, 3000], Some(0.0181), Some(0.025));
    assert_eq!(
        bill("api=anthropic id=claude-sonnet-5-5", json!({"type": "message", "usage": claude()})),
        expected
    );
}

#[test]
fn bedrock_leaves_cached_tokens_out_of_its_input() {
    let usage = json!({"inputTokens": 1000, "cacheReadInputTokens": 6000, "cacheWriteInputTokens": 3000, "outputTokens": 500,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 2000}, {"ttl": "5m", "inputTokens": 1000}]});
    // A regional profile costs a tenth more than Anthropic's own API.
    let expected = ([1000, 6000, 3000], Some(0.01991), Some(0.0275));
    assert_eq!(bill("api=bedrock id=us.anthropic.claude-sonnet-5-5", usage), expected);
}

#[test]
fn chat_counts_reads_and_writes_inside_its_input() {
    let usage = json!({"prompt_tokens": 10000, "completion_tokens": 500,
        "prompt_tokens_details": {"cached_tokens": 6000, "cache_write_tokens": 3000}});
    // 1,000 × $2 + 6,000 × $0.10 + 3,000 × $2.50 + 500 × $10.
    assert_eq!(
        bill("api=openai-chat id=gpt-6.1-sol", usage),
        ([1000, 6000, 3000], Some(0.0151), Some(0.025))
    );
}

#[test]
fn responses_counts_reads_and_writes_inside_its_input() {
    let usage = json!({"input_tokens": 10000, "output_tokens": 500, "input_tokens_details": {"cached_tokens": 6000,
        "cache_write_tokens": 3000, "cache_write_tokens_details": {"ttl_30m_tokens": 1000, "ttl_12h_tokens": 2000}}});
    // 1,000 × $2 + 6,000 × $0.10 + 1,000 × $2.50 + 2,000 × $5 + 500 × $10.
    assert_eq!(
        bill("api=openai-responses id=gpt-6.1-sol", usage),
        ([1000, 6000, 3000], Some(0.0201), Some(0.025))
    );
}

#[test]
fn gemini_counts_reads_inside_its_input_and_thoughts_outside_its_output() {
    let usage = json!({"usageMetadata": {"promptTokenCount": 10000, "cachedContentTokenCount": 6000,
        "candidatesTokenCount": 200, "thoughtsTokenCount": 300}});
    // 4,000 × $1.50 + 6,000 × $0.15 + 500 × $9, against 10,000 × $1.50 + 500 × $9.
    assert_eq!(bill("api=gemini id=gemini-3.5-flash", usage), ([4000, 6000, 0], Some(0.0114), Some(0.0195)));
}

#[test]
fn writes_whose_lifetime_is_not_stated_have_that_of_the_marks() {
    let project = Project::new(&format!(r#"{SONNET}; prompt p model=m {{ user text=hi; cache "1h" }}"#));
    let engine = project.builder().load().unwrap();
    let mut usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 1000});
    assert_eq!(record(&engine, json!({}), usage.clone()).cost, Some(0.004));
    usage["cache_creation"] = json!({"ephemeral_5m_input_tokens": 1000});
    assert_eq!(record(&engine, json!({}), usage).cost, Some(0.0025));
}

#[test]
fn our_own_usage_is_taken_back() {
    let engine = moody(SONNET).builder().load().unwrap();
    let usage = record(&engine, json!({}), claude()).usage;
    assert_eq!(engine.record(&engine.assemble_blocking("p", ()).unwrap(), usage).unwrap().usage, usage);
}

#[test]
fn a_long_prompt_is_priced_at_its_tier() {
    assert_eq!(bill("id=gemini-2.5-pro", usage(200_000, 0, 0)).1, Some(0.25));
    assert_eq!(bill("id=gemini-2.5-pro", usage(100_000, 200_000, 0)).1, Some(0.3));
}

#[test]
fn every_spelling_of_an_id_is_priced() {
    let usage = json!({"input": 1_000_000});
    for (model, cost) in [
        ("id=claude-sonnet-4-6", 3.0),
        ("id=claude-haiku-4-5-20251001", 1.0),
        ("id=\"claude-haiku-4-5@20251001\"", 1.0),
        ("id=\"anthropic/claude-haiku-4.5\"", 1.0),
        ("api=bedrock id=\"global.anthropic.claude-haiku-4-5-20251001-v1:0\"", 1.0),
        ("id=our-deployment like=gpt-4.1", 2.0),
        ("id=\"ft:gpt-4o-mini-2024-07-18:acme::a1\"", 0.3),
    ] {
        assert_eq!(bill(model, usage.clone()).1, Some(cost), "{model}");
    }
}

#[test]
fn a_providers_inner_calls_are_billed_each_at_its_models_price() {
    let usage = json!({"input_tokens": 1000, "output_tokens": 100, "iterations": [
        {"type": "compaction", "input_tokens": 100_000, "output_tokens": 1000},
        {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 2000, "output_tokens": 0},
        {"type": "message", "input_tokens": 1000, "output_tokens": 100}]});
    // 101,000 × $2 + 1,100 × $10 + 2,000 × $1.
    assert_eq!(bill("id=claude-sonnet-5-5", usage), ([103_000, 0, 0], Some(0.215), Some(0.215)));
}

#[test]
fn a_request_at_other_prices_than_the_lists_has_no_cost_and_says_why() {
    let engine = moody("model m id=gpt-4.1").builder().load().unwrap();
    let response =
        |tier| json!({"service_tier": tier, "usage": {"prompt_tokens": 1000, "completion_tokens": 0}});
    assert_eq!(record(&engine, json!({}), response("default")).cost, Some(0.002));
    let entry = record(&engine, json!({}), response("priority"));
    assert_eq!((entry.usage.input, entry.cost), (1000, None));
    assert!(entry.note.unwrap().contains("`priority` has prices of its own"));
}

#[test]
fn no_price_is_invented() {
    for model in
        ["api=anthropic id=claude-sonnet-5-5-next", "id=claude", "", "id=x { price input=2 output=10 }"]
    {
        assert_eq!(bill(model, claude()), ([1000, 6000, 3000], None, None), "{model}");
    }
}

#[test]
fn a_project_overrides_any_figure() {
    assert_eq!(bill("id=claude-sonnet-5-5 { price output=20 }", claude()).1, Some(0.0231));
    let own = "id=x { price input=1 output=2 cache-read=0.5 cache-write=0 { cache-write-long 3 } }";
    assert_eq!(bill(own, claude()), ([1000, 6000, 3000], Some(0.011), Some(0.011)));
    for (wrong, found) in [("-1", "`-1`"), ("\"$2\"", "`$2`"), ("#nan", "`NaN`")] {
        let errors = moody(&format!("model m {{ price input={wrong} }}")).errors();
        assert_eq!(errors[0].message, format!("`input` must be a number from 0 to 1000000, not {found}"));
    }
}

#[test]
fn usage_that_cannot_be_right_is_refused_and_not_recorded() {
    let engine = moody(SONNET).builder().load().unwrap();
    let assembly = engine.assemble_blocking("p", ()).unwrap();
    for (usage, cause) in [
        (json!(null), "found no count of input tokens"),
        (json!({"usage": null, "input": "a request"}), "found no count of input tokens"),
        (json!({"input_tokens": 1.5}), "`input_tokens` must be a whole number"),
        (json!({"input": u64::MAX}), "`input` must be a whole number"),
        (json!({"input": 1, "cache_reads": 2}), "did you mean `cache_read`?"),
        (json!({"input": 1, "cache_write_long": 2}), "than were written at all"),
        (json!({"prompt_tokens": 5, "prompt_tokens_details": {"cached_tokens": 6}}), "of a prompt of only 5"),
        (json!({"input_tokens": 9, "cache_read_tokens": 6}), "`cache_read_tokens` is no provider's field"),
        (
            json!({"inputTokens": 9, "inputTokenDetails": {"cacheReadTokens": 6}}),
            "`cacheReadTokens` is no provider's",
        ),
    ] {
        let error = engine.record(&assembly, usage).unwrap_err();
        assert!(error.kind() == ErrorKind::Data && error.to_string().contains(cause), "{error}");
    }
    assert!(engine.record(&Assembly::default(), claude()).is_err());
    assert_eq!(engine.cache_report().unwrap().total.requests, 0);
}

#[test]
fn the_report_sums_by_run_and_over_time_and_links_traces() {
    let (project, clock) = (moody(SONNET), Clock::default());
    let engine =
        project.builder().clock(clock.reader()).trace_url("https://t.example/?q={trace_id}").load().unwrap();
    let (first, second) =
        (engine.run().with_trace_id("abc"), engine.run().with_id("mine").with_trace_id("a&b"));
    assert_ne!(first.id(), engine.run().id());
    for (run, usage) in
        [(&first, usage(0, 0, 1000)), (&first, usage(0, 1000, 0)), (&second, usage(0, 1000, 0))]
    {
        engine.record(&run.assemble_blocking("p", ()).unwrap(), usage).unwrap();
        clock.advance(Duration::from_secs(40));
    }
    let report = engine.cache_report().unwrap();
    assert_eq!(
        (report.total.requests, report.total.cost, report.total.cost_without_cache),
        (3, Some(0.0027), Some(0.006))
    );
    let runs: Vec<_> =
        report.runs.iter().map(|run| (&*run.id, run.total.cost, run.trace_url.as_deref())).collect();
    assert_eq!(
        runs,
        [("mine", Some(0.0001), None), (first.id(), Some(0.0026), Some("https://t.example/?q=abc"))]
    );
    let periods: Vec<_> =
        report.timeline.iter().map(|period| (&*period.start, period.total.requests)).collect();
    assert_eq!(periods, [("2026-07-25T14:00:00Z", 2), ("2026-07-25T14:01:00Z", 1)]);

    for pattern in ["https://t.example/", "javascript:{trace_id}", "https://{trace_id}/"] {
        assert_eq!(project.builder().trace_url(pattern).load().unwrap_err().kind(), ErrorKind::Setup);
    }
}

#[cfg(feature = "http")]
#[test]
fn send_and_ask_record_their_calls_in_their_run() {
    let reply =
        json!({"content": [{"type": "text", "text": "hi"}], "stop_reason": "end_turn", "usage": claude()});
    let provider = crate::requests::provider::Provider::replying(vec![(200, "", reply); 2]);
    let project = Project::new(&format!(
        r#"{SONNET} base-url="{}"
        source summary string {{ ask inner }}
        prompt inner model=m {{ user text=q }}
        prompt p model=m {{ user tag=summary text="{{{{ summary }}}}" }}"#,
        provider.url
    ));
    let engine = project.builder().load().unwrap();
    engine.run().with_trace_id("t").send_blocking("p", ()).unwrap();
    let runs = engine.cache_report().unwrap().runs;
    let calls: Vec<_> =
        runs[0].requests.iter().map(|call| (&*call.prompt, call.trace_id.as_deref(), call.cost)).collect();
    assert_eq!(calls, [("inner", Some("t"), Some(0.0181)), ("p", Some("t"), Some(0.0181))]);
}

#[test]
fn a_call_has_a_span_with_the_genai_attributes() {
    let (engine, log) = (moody(SONNET).builder().load().unwrap(), crate::sources::spans::Log::default());
    // With a single subscriber, `tracing` lets a test on another thread switch a span off for all.
    let _second = tracing::Dispatch::new(crate::sources::spans::Log::default());
    let _listening = tracing::subscriber::set_default(log.clone());
    let version = record(&engine, json!({}), claude()).version.unwrap();
    let expected = "call gen_ai.operation.name=\"chat\" gen_ai.provider.name=\"anthropic\" \
        gen_ai.request.model=\"claude-sonnet-5-5\" gen_ai.prompt.name=\"p\" gen_ai.prompt.version=\"VERSION\" \
        promptplan.cost=0.0181 gen_ai.usage.input_tokens=10000 \
        gen_ai.usage.output_tokens=500 gen_ai.usage.cache_read.input_tokens=6000 \
        gen_ai.usage.cache_write.input_tokens=3000";
    assert_eq!(*log.0.lock().unwrap().last().unwrap(), expected.replace("VERSION", &version));
}
