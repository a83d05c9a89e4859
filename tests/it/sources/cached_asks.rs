//! What a cached `ask` is keyed by, and that each of its answers is paid for once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::host::{Rig, quiet};
use crate::support::text;

const THINKING: Duration = Duration::from_secs(5);

/// The source `brief` asks a slow model about `template`. The model repeats it. Also counts the calls.
fn asking(declarations: &str, settings: &str, template: &str) -> (Rig, Arc<AtomicUsize>) {
    let project = format!(
        r#"model small; {declarations}
        block topic text="{template}"
        prompt write model=small {{ user {{ use topic; otherwise nothing }} }}
        block nothing text="nothing"
        source brief string trust=model {settings} {{ ask write }}
        prompt p {{ user text="{{{{ brief }}}}" }}"#
    );
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let model = move |asked| {
        counted.fetch_add(1, Ordering::SeqCst);
        async move {
            tokio::time::sleep(THINKING).await;
            Ok::<_, &str>(text(&asked))
        }
    };
    (Rig::of(&project, |builder| builder.model("small", model)), calls)
}

#[tokio::test(start_paused = true)]
async fn it_is_asked_again_when_its_prompt_reads_otherwise() {
    let (rig, _) =
        asking("source a int ttl=forever { invalidate-on changed }", "ttl=forever", "{{ a }} {{ today }}");
    assert_eq!([rig.get().await, rig.after(60).await], ["1 2026-07-25 [fetched]", "1 2026-07-25 [cached]"]);
    rig.invalidate(json!({})).await;
    assert_eq!(
        [rig.get().await, rig.after(86_400).await],
        ["2 2026-07-25 [fetched]", "2 2026-07-26 [fetched]"]
    );

    let (rig, _) = asking("source a int", "ttl=forever", "{{ a }}");
    assert_eq!([rig.get().await, rig.get().await], ["1 [fetched]", "2 [fetched]"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_paid_for_once_while_an_optional_source_is_down() {
    let (rig, calls) = asking("source a int ttl=forever on-error=omit", r#"ttl="1h""#, "{{ a }}");
    rig.host.fail("a");
    assert_eq!([rig.get().await, rig.get().await], ["nothing [fetched]", "nothing [cached]"]);
    assert_eq!(rig.assemble(json!({})).await.unwrap().warnings, ["source `brief`: source `a` failed: down"]);
    assert_eq!(calls.load(Ordering::SeqCst), 1);
    rig.host.mend();
    assert_eq!(rig.get().await, "4 [fetched]");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_comes_after_the_timeout_is_stored() {
    let (rig, calls) = asking("", r#"ttl="1h" timeout="2s""#, "late");
    let timed_out = "Source: source `brief` failed: it timed out after 2s";
    assert_eq!([rig.get().await, rig.get().await], [timed_out; 2]);
    assert_eq!([rig.get().await, rig.get().await], ["late [fetched]", "late [cached]"]);
    assert_eq!(calls.load(Ordering::SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_remembered_only_until_the_answer_comes() {
    let (rig, calls) = asking("", r#"ttl="1h" timeout="2s" retry-after="1h""#, "late");
    for _ in 0..5 {
        assert!(rig.get().await.ends_with("it timed out after 2s"));
    }
    tokio::time::sleep(THINKING).await;
    assert_eq!((rig.get().await.as_str(), calls.load(Ordering::SeqCst)), ("late [cached]", 1));
}

#[tokio::test(start_paused = true)]
async fn an_answer_whose_caller_has_gone_is_stored() {
    let (rig, calls) = asking("", r#"ttl="1h""#, "kept");
    let request = rig.start(json!({}));
    quiet().await;
    request.abort();
    tokio::time::sleep(2 * THINKING).await;
    assert_eq!((rig.get().await.as_str(), calls.load(Ordering::SeqCst)), ("kept [cached]", 1));
}

#[cfg(all(feature = "http", feature = "server"))]
#[tokio::test]
async fn a_call_whose_caller_has_gone_is_recorded() {
    let provider = Arc::new(std::sync::Mutex::new(crate::server::harness::Upstream::new()));
    let project = format!(
        r#"model m api=anthropic id=x max-output-tokens=9 base-url="http://{}"
        prompt write model=m {{ user text=hi }}
        source brief string trust=model {{ ask write }}
        prompt p {{ user text="{{{{ brief }}}}" }}"#,
        provider.lock().unwrap().address
    );
    let rig = Rig::of(&project, |builder| builder);
    let request = rig.start(json!({}));
    let call = tokio::task::spawn_blocking(move || provider.lock().unwrap().fetch()).await.unwrap();
    request.abort();
    request.await.unwrap_err();
    quiet().await;
    call.answer(200, &json!({"content": [], "usage": {"input_tokens": 3, "output_tokens": 2}}).to_string());
    super::host::wait_until("it is recorded", || rig.engine.cache_report().unwrap().total.requests == 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_is_not_waited_for_again_and_again() {
    let project = r#"model small; prompt write model=small { user text="Hello." }
        source brief string trust=model ttl="1h" timeout="10s" { ask write }
        prompt p { user text="{{ brief }}" }"#;
    let calls = Arc::new(AtomicUsize::new(0));
    let model = move |_| {
        let hangs = calls.fetch_add(1, Ordering::SeqCst) == 0;
        async move { if hangs { std::future::pending().await } else { Ok::<_, &str>("answer".to_owned()) } }
    };
    let rig = Rig::of(project, |builder| builder.model("small", model));
    for _ in 0..7 {
        assert!(rig.get().await.ends_with("it timed out after 10s"));
    }
    assert_eq!(rig.get().await, "answer [fetched]");
}

#[tokio::test(start_paused = true)]
async fn its_timeout_covers_its_prompts_sources_and_the_model_together() {
    let project = r#"model small; source slow int; prompt write model=small { user text="{{ slow }}" }
        source brief string trust=model timeout="8s" { ask write }
        prompt p { user text="{{ brief }}" }"#;
    let after_thinking = || tokio::time::sleep(THINKING);
    let slow = move |_: serde_json::Value| async move {
        after_thinking().await;
        Ok::<_, &str>(1)
    };
    let model = move |_| async move {
        after_thinking().await;
        Ok::<_, &str>("answer".to_owned())
    };
    let rig = Rig::of(project, |builder| builder.source("slow", slow).model("small", model));
    assert!(rig.get().await.ends_with("it timed out after 8s"));
}

#[tokio::test]
async fn an_invalidation_matches_on_the_fields_that_its_prompt_reads() {
    let project = r#"model small; type User { id int; plan int }; input user User
        prompt write model=small { user text="{{ user.id }}" }
        source brief string trust=model ttl=forever { ask write user="user"; invalidate-on changed }
        prompt p { user text="{{ brief }}" }"#;
    let rig = Rig::of(project, |builder| {
        builder.model("small", |asked| async move { Ok::<_, &str>(text(&asked)) })
    });
    let user = |id: u8, plan: u8| json!({"user": {"id": id, "plan": plan}});
    assert_eq!([rig.with(user(7, 1)).await, rig.with(user(8, 1)).await], ["7 [fetched]", "8 [fetched]"]);
    rig.invalidate(user(7, 2)).await;
    assert_eq!([rig.with(user(7, 1)).await, rig.with(user(8, 1)).await], ["7 [fetched]", "8 [cached]"]);
}
